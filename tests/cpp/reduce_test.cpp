// Results of the reduce family. Tests named Small* are the ones for compute-sanitizer.

#include "gemcut/reduce.h"

#include "rounded.h"

namespace gemcut::test {
namespace {

constexpr std::array kStatistics{Statistic::sum,        Statistic::mean,      Statistic::product,
                                 Statistic::variance,   Statistic::deviation, Statistic::norm,
                                 Statistic::log_sum_exp};
constexpr std::array kOrders{2.0, 2.0, 1.0, 0.0, HUGE_VAL, -HUGE_VAL, 3.0, -1.5};

Expected norm_of(const std::vector<double>& row, double order) {
  if (order == 0) return {total_of(row, [](double x) { return x != 0 ? 1 : 0; }).value()};
  if (!std::isinf(order)) {
    const double norm = std::pow(
        total_of(row, [&](double x) { return std::pow(std::abs(x), order); }).value(), 1 / order);
    return {norm, norm};
  }
  double extreme = std::abs(row[0]);
  for (const double x : row) {
    if (std::isnan(x) || (order > 0 ? std::abs(x) > extreme : std::abs(x) < extreme))
      extreme = std::abs(x);
  }
  return {extreme};
}

Expected statistic_of(Statistic statistic, const std::vector<double>& row,
                      const ReduceOptions& options) {
  const auto count = static_cast<double>(row.size());
  const Total sum = total_of(row, std::identity());
  if (statistic == Statistic::sum) return {sum.value(), sum.magnitudes()};
  if (statistic == Statistic::mean) return {sum.value() / count, sum.magnitudes() / count};
  if (statistic == Statistic::norm) return norm_of(row, options.order);
  if (statistic == Statistic::product) {
    const double product = std::accumulate(row.begin(), row.end(), 1.0, std::multiplies());
    return {product, std::abs(product) * std::sqrt(count)};
  }
  if (statistic == Statistic::log_sum_exp)
    return {std::log(total_of(row, [](double x) { return std::exp(x); }).value()), 8};
  const double mean = sum.value() / count;
  const double variance = total_of(row, [&](double x) { return (x - mean) * (x - mean); }).value() /
                          std::max(count - options.correction, 0.0);
  const double spread = statistic == Statistic::variance ? variance : std::sqrt(variance);
  return {spread, spread};
}

class Reduce : public WithNumbers {
 protected:
  void check_reduce(Statistic statistic, DType dtype, const Sizes& sizes, const Sizes& kept,
                    double center = 0) {
    const ReduceOptions options{.correction = static_cast<double>(up_to(2) - 1),
                                .order = any_of(kOrders),
                                .is_invariant = up_to(5) == 1};
    SCOPED_TRACE(testing::Message()
                 << "statistic " << static_cast<int>(statistic) << " of "
                 << testing::PrintToString(sizes) << ", order " << options.order);
    const Numbers input = statistic == Statistic::product ? numbers_of(dtype, {sizes}, 1, 0.005)
                                                          : numbers_of(dtype, {sizes}, center);
    std::vector<Expected> expected;
    for (const auto& places : rows_of(sizes, kept)) {
      std::vector<double> row(places.size());
      std::ranges::transform(places, row.begin(), [&](std::int64_t i) { return input.values[i]; });
      expected.push_back(statistic_of(statistic, row, options));
    }
    const bool widens = size_of(dtype) == 2 && up_to(3) == 1;
    check_close(widens ? DType::float32 : dtype, kept, dtype == DType::float64, expected,
                [&](const View& output, const Context& context) {
                  reduce(statistic, input.view, output, options, context);
                });
  }
};

TEST_P(Reduce, SmallCasesReachEveryVariant) {
  for (const Statistic statistic : kStatistics) {
    check_reduce(statistic, any_of(kFloats), {5, 1300}, {5, 1});
    check_reduce(statistic, any_of(kFloats), {70, 3}, {70, 1});
    check_reduce(statistic, any_of(kFloats), {2, 40, 37}, {2, 1, 37});
    check_reduce(statistic, any_of(kFloats), {3, 4, 37}, {1, 4, 1});
    for (const DType dtype : {DType::bfloat16, DType::float32}) {
      check_reduce(statistic, dtype, {3, 4, 40}, {1, 4, 1});
      check_reduce(statistic, dtype, {9, 203}, {9, 1});
      check_reduce(statistic, dtype, {600, 1 + up_to(7)}, {600, 1});
    }
  }
  EXPECT_TRUE(coverage_.is_complete());
}

TEST_P(Reduce, LengthsAroundEachThreshold) {
  for (const std::int64_t size : {2, 16, 32, 64, 512, 4096, 6144, 16384}) {
    for (const std::int64_t length : {size - 1, size, size + 1}) {
      check_reduce(any_of(kStatistics), any_of(kFloats), {2, length}, {2, 1});
      check_reduce(any_of(kStatistics), any_of(kFloats), {3, length}, {1, length});
    }
  }
}

TEST_P(Reduce, LargeInputsAreSharedOut) {
  threads_ = 5;
  for (const Statistic statistic : {Statistic::sum, Statistic::variance, Statistic::log_sum_exp}) {
    check_reduce(statistic, DType::float32, {300'001}, {1});
    check_reduce(statistic, DType::bfloat16, {9001, 33}, {1, 33});
    check_reduce(statistic, DType::float16, {40, 3, 2000}, {1, 3, 1});
    check_reduce(statistic, DType::float64, {40, 3, 2000}, {1, 3, 1});
  }
}

TEST_P(Reduce, AVarianceSurvivesAHugeMean) {
  for (const DType dtype : {DType::float32, DType::float64}) {
    for (const std::int64_t length : {20, 9000})
      check_reduce(Statistic::variance, dtype, {3, length}, {3, 1}, 1e5);
  }
}

TEST_P(Reduce, ALogSumOfNarrowFloatsCanHaveFloat32sPrecision) {
  Array input(DType::bfloat16, {1, 64});
  // Here the rough exponential that serves 16-bit results is at its worst.
  for (int i = 0; i < 64; ++i) input.set(i, bits_for(DType::bfloat16, i == 0 ? 0 : -0.34375));
  const View from = input.upload(device());
  const auto bits = bits_from(DType::float32, {1, 1}, [&](const View& output) {
    reduce(Statistic::log_sum_exp, from, output);
  });
  EXPECT_NEAR(std::bit_cast<float>(static_cast<std::uint32_t>(bits[0])),
              std::log(1 + 63 * std::exp(-0.34375)), 7e-7);
}

TEST_P(Reduce, NansAndInfinitiesReachTheirRowsAlone) {
  for (const auto& specials : {std::vector<double>{NAN}, {HUGE_VAL}, {-HUGE_VAL, -HUGE_VAL, 0}}) {
    specials_ = specials;
    for (const Statistic statistic : kStatistics) {
      check_reduce(statistic, any_of(kFloats), {3, 77}, {3, 1});
      check_reduce(statistic, any_of(kFloats), {2, 19}, {1, 19});
    }
  }
}

TEST_P(Reduce, SeededRandomCases) {
  has_any_strides_ = true;
  for (int turn = 0; turn < 200; ++turn) {
    threads_ = static_cast<int>(up_to(6));
    const Sizes sizes = any_sizes(0, 10'000, random_);
    check_reduce(any_of(kStatistics), any_of(kFloats), sizes, narrower(sizes));
  }
}

TEST_P(Reduce, AnInvariantRowIgnoresItsCompanions) {
  for (const std::int64_t length : {7, 100, 9000}) {
    const Numbers input = numbers_of(DType::float64, {{length, 20}});
    for (const Statistic statistic :
         {Statistic::sum, Statistic::deviation, Statistic::log_sum_exp}) {
      const auto of = [&](const View& view) {
        return bits_from(DType::float64, {1, view.sizes()[1]}, [&](const View& output) {
          reduce(statistic, view, output, {.is_invariant = true});
        });
      };
      EXPECT_EQ(of(input.view)[17], of(part_of(input.view, 1, 17, 1))[0]);
    }
  }
}

TEST_P(Reduce, BadArgumentsAreRefusedWithNothingWritten) {
  const Numbers input = numbers_of(DType::float32, {{3, 3}});
  const View& from = input.view;
  Array output(DType::float32, {3, 1});
  const View to = output.upload(device());
  EXPECT_TRUE(is_refused([&] { reduce(Statistic::sum, part_of(from, 0, 0, 2), to); }));
  EXPECT_TRUE(is_refused([&] { reduce(Statistic::sum, part_of(from, 1, 0, 0), to); }));
  EXPECT_TRUE(is_refused([&] { reduce(Statistic::sum, to, to); }));
  EXPECT_TRUE(is_refused([&] { reduce(Statistic::sum, from, to, {.means = to}); }));
  EXPECT_TRUE(is_refused([&] { reduce(Statistic::norm, from, to, {.order = NAN}); }));
  EXPECT_TRUE(output.uploaded_equals(output));
}

GEMCUT_TEST_ON_EACH_DEVICE(Reduce);

}  // namespace
}  // namespace gemcut::test
