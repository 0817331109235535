// Results of the normalize family. Tests named Small* are the ones for compute-sanitizer.

#include "gemcut/normalize.h"

#include "rounded.h"

namespace gemcut::test {
namespace {

/// The log of the softmax, for the elements of a row.
std::vector<double> log_shares_of(const std::vector<double>& values,
                                  const std::vector<std::int64_t>& row) {
  double greatest = -HUGE_VAL;
  for (const std::int64_t i : row) greatest = std::max(greatest, values[i]);
  const double log_sum = std::log(
      total_of(row, [&](std::int64_t i) { return std::exp(values[i] - greatest); }).value());
  std::vector<double> shares(row.size());
  std::ranges::transform(row, shares.begin(),
                         [&](std::int64_t i) { return values[i] - greatest - log_sum; });
  return shares;
}

Sizes with_ones(Sizes sizes, std::size_t first, std::size_t end) {
  for (std::size_t dim = first; dim < end; ++dim) sizes[dim] = 1;
  return sizes;
}

class Normalize : public WithNumbers {
 protected:
  DType perhaps_wider(DType dtype) {
    return size_of(dtype) == 2 && up_to(3) == 1 ? DType::float32 : dtype;
  }

  void check_softmax(DType dtype, const Sizes& sizes, int dim) {
    const SoftmaxOptions options{.takes_log = up_to(2) == 1, .is_invariant = up_to(5) == 1};
    SCOPED_TRACE(testing::Message() << "softmax along " << dim << ", log " << options.takes_log);
    const Numbers input = numbers_of(dtype, {sizes}, 50, 4);
    std::vector<Expected> expected(input.values.size());
    for (const auto& row : rows_of(sizes, with_ones(sizes, dim, dim + 1))) {
      for (std::size_t i = 0; const double share : log_shares_of(input.values, row))
        expected[row[i++]] =
            options.takes_log
                ? Expected{share, 1}
                : Expected{std::exp(share), std::exp(share) * std::min(1 - share, 1e3)};
    }
    check_close(perhaps_wider(dtype), sizes, dtype == DType::float64, expected,
                [&](const View& output, const Context& context) {
                  softmax(input.view, dim, output, options, context);
                });
  }

  void check_standardize(DType dtype, const Sizes& sizes, int first_dim) {
    StandardizeOptions options{
        .centers = up_to(3) > 1, .epsilon = 0.01, .is_invariant = up_to(5) == 1};
    SCOPED_TRACE(testing::Message()
                 << "standardize from " << first_dim << ", centers " << options.centers);
    const Numbers input = numbers_of(dtype, {sizes}, dtype >= DType::float32 ? 1000 : 1);
    const Sizes own = narrower(sizes);
    const Shape shape{own, any_strides(own, true, random_)};
    const DType affine_dtype = perhaps_wider(dtype);
    const bool had_any_strides = std::exchange(has_any_strides_, false);
    const Numbers weight = numbers_of(affine_dtype, shape);
    const Numbers bias = numbers_of(affine_dtype, shape);
    has_any_strides_ = had_any_strides;
    if (up_to(4) > 1) options.weight = weight.view;
    if (up_to(2) > 1) options.bias = bias.view;
    std::vector<Expected> expected(input.values.size());
    std::vector<Expected> scales;
    const Sizes kept = with_ones(sizes, first_dim, sizes.size());
    for (const auto& row : rows_of(sizes, kept)) {
      const auto mean_of = [&](const auto& term) {
        return total_of(row, term).value() / static_cast<double>(row.size());
      };
      const double center =
          options.centers ? mean_of([&](std::int64_t i) { return input.values[i]; }) : 0;
      const double rest =
          options.centers ? mean_of([&](std::int64_t i) { return input.values[i] - center; }) : 0;
      const auto gap = [&](std::int64_t i) { return input.values[i] - center - rest; };
      const double scale =
          1 / std::sqrt(mean_of([&](std::int64_t i) { return gap(i) * gap(i); }) + options.epsilon);
      scales.push_back({scale});
      for (const std::int64_t i : row) {
        const std::int64_t place = number_of(coordinates_of(i, sizes), own);
        const double factor = options.weight ? weight.values[place] : 1;
        const double added = options.bias ? bias.values[place] : 0;
        expected[i] = {gap(i) * scale * factor + added, std::abs(factor) + std::abs(added)};
      }
    }
    check_close(dtype, sizes, dtype == DType::float64, expected,
                [&](const View& output, const Context& context) {
                  standardize(input.view, first_dim, output, options, context);
                });
    Array unread(dtype, sizes);
    const View output = unread.upload(device());
    check_close(dtype, kept, dtype == DType::float64, scales,
                [&](const View& to, const Context& context) {
                  options.scales = to;
                  standardize(input.view, first_dim, output, options, context);
                });
  }

  void check_loss(DType dtype, const Sizes& sizes) {
    LossOptions options{
        .takes_logits = up_to(3) > 1, .total = static_cast<LossTotal>(up_to(3) - 1), .ignored = -1};
    SCOPED_TRACE(testing::Message() << "loss of " << testing::PrintToString(sizes));
    const Numbers scores = numbers_of(dtype, {sizes});
    const Numbers weights = numbers_of(dtype, {{sizes[1]}}, 1, 0.1);
    if (up_to(2) == 1) options.weights = weights.view;
    Sizes target_sizes = sizes;
    target_sizes.erase(target_sizes.begin() + 1);
    Array targets = array_of(DType::int64, {target_sizes}, true);
    for (std::int64_t i = 0; i < targets.size(); ++i) targets.set(i, up_to(sizes[1] + 1) - 2);
    std::vector<Expected> expected;
    Total sum;
    Total weight;
    for (std::int64_t i = 0; const auto& row : rows_of(sizes, with_ones(sizes, 1, 2))) {
      const auto target = static_cast<std::int64_t>(targets.get(i++));
      expected.push_back({0, 1});
      if (target < 0) continue;
      const double own = options.weights ? weights.values[target] : 1;
      expected.back().value =
          -own * (options.takes_logits ? log_shares_of(scores.values, row)[target]
                                       : scores.values[row[target]]);
      sum.add(expected.back().value);
      weight.add(own);
    }
    const double divisor = options.total == LossTotal::mean ? weight.value() : 1;
    if (options.total != LossTotal::none)
      expected = {{sum.value() / divisor, (sum.magnitudes() + 1) / divisor}};
    const View given = targets.upload(device());
    check_close(dtype, options.total == LossTotal::none ? target_sizes : Sizes(),
                dtype == DType::float64, expected, [&](const View& output, const Context& context) {
                  cross_entropy(scores.view, given, output, options, context);
                });
  }
};

TEST_P(Normalize, SmallCasesReachEveryVariant) {
  for (const DType dtype : kFloats) {
    for (const Sizes& sizes :
         {Sizes{3, 1300}, {70, 3}, {2, 40, 37}, {9, 203}, {2, 5, 24}, {7, 96}}) {
      check_softmax(dtype, sizes, 1);
      check_standardize(dtype, sizes, 1);
      check_loss(dtype, sizes);
    }
  }
  coverage_.offered.erase("short");  // It rewrites no row.
  EXPECT_TRUE(coverage_.is_complete());
}

TEST_P(Normalize, LengthsAroundEachThreshold) {
  for (const std::int64_t size : {2, 16, 32, 512, 6144, 16384}) {
    for (const std::int64_t length : {size - 1, size, size + 1}) {
      check_softmax(any_of(kFloats), {2, length}, static_cast<int>(up_to(2) - 1));
      check_standardize(any_of(kFloats), {2, length}, 1);
    }
  }
}

TEST_P(Normalize, LargeInputsAreSharedOut) {
  threads_ = 5;
  check_softmax(DType::bfloat16, {150'001}, 0);
  check_softmax(DType::float32, {4001, 33}, 0);
  check_standardize(DType::float32, {1, 2, 3, 30'000}, 2);
  check_loss(DType::float32, {3, 4, 9000});
}

TEST_P(Normalize, NansAndInfinitiesReachTheirRowsAlone) {
  for (const auto& specials :
       {std::vector<double>{NAN}, {HUGE_VAL}, std::vector<double>(40, -HUGE_VAL)}) {
    specials_ = specials;
    for (const DType dtype : kFloats) {
      check_softmax(dtype, {3, 77}, 1);
      check_softmax(dtype, {2, 19}, 0);
    }
  }
}

TEST_P(Normalize, AMaskedRowCanGiveZeros) {
  Array input(DType::float32, {2, 40});
  for (int i = 0; i < 80; ++i) input.set(i, bits_for(DType::float32, i == 50 ? 3 : -HUGE_VAL));
  const View from = input.upload(device());
  std::vector<Expected> expected(80, {0});
  expected[50] = {1};
  check_close(DType::float32, {2, 40}, false, expected,
              [&](const View& output, const Context& context) {
                softmax(from, 1, output, {.zeroes_masked_rows = true}, context);
              });
}

TEST_P(Normalize, SeededRandomCases) {
  has_any_strides_ = true;
  for (int turn = 0; turn < 200; ++turn) {
    threads_ = static_cast<int>(up_to(6));
    const Sizes sizes = any_sizes(turn % 3 == 2 ? 2 : 1, 5000, random_);
    const auto dim = static_cast<int>(random_() % sizes.size());
    if (turn % 3 == 0) check_softmax(any_of(kFloats), sizes, dim);
    if (turn % 3 == 1) check_standardize(any_of(kFloats), sizes, dim);
    if (turn % 3 == 2) check_loss(any_of(kFloats), sizes);
  }
}

TEST_P(Normalize, BadArgumentsAreRefusedWithNothingWritten) {
  const Numbers input = numbers_of(DType::float32, {{3, 3}});
  const View& from = input.view;
  Array output(DType::float32, {3, 3});
  const View to = output.upload(device());
  EXPECT_TRUE(is_refused([&] { softmax(from, 2, to); }));
  EXPECT_TRUE(is_refused([&] { softmax(to, 1, to); }));
  EXPECT_TRUE(is_refused([&] { softmax(part_of(from, 0, 0, 2), 1, to); }));
  EXPECT_TRUE(is_refused([&] { standardize(from, 1, to, {.weight = part_of(from, 1, 0, 2)}); }));
  EXPECT_TRUE(is_refused(
      [&] { standardize(from, 1, to, {.weight = from, .bias = part_of(from, 0, 0, 1)}); }));
  EXPECT_TRUE(is_refused([&] { cross_entropy(from, from, to); }));
  if (device().kind == Device::Kind::cpu) {
    const std::array<std::int64_t, 3> targets{0, 1, 3};
    EXPECT_TRUE(is_out_of_range([&] {
      cross_entropy(from, {targets.data(), {3}}, {to.data(), DType::float32, {3}, {1}},
                    {.total = LossTotal::none});
    }));
  }
  EXPECT_TRUE(output.uploaded_equals(output));
}

GEMCUT_TEST_ON_EACH_DEVICE(Normalize);

}  // namespace
}  // namespace gemcut::test
