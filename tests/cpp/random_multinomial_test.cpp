// Weighted draws. Tests named Small* are the ones for compute-sanitizer.

#include <bit>

#include "gemcut/detail/draws.h"
#include "gemcut/random.h"
#include "kernels.h"
#include "layouts.h"
#include "twister.h"
#include "values.h"

namespace gemcut::test {
namespace {

constexpr std::array kFloats{DType::float16, DType::bfloat16, DType::float32, DType::float64};

struct Case {
  DType dtype = DType::float32;
  std::int64_t rows = 1;
  std::int64_t categories;
  std::int64_t draws = 1;
  bool replacement = false;
  Data data = Data::bell;
  Sizes weight_strides;
  Sizes index_strides;
};

std::ostream& operator<<(std::ostream& out, const Case& test) {
  return out << "dtype " << static_cast<int>(test.dtype) << ", " << test.draws << " of "
             << test.rows << " x " << test.categories << ", replacement " << test.replacement
             << ", data " << static_cast<int>(test.data);
}

/// The data's magnitudes, with zero for those that aren't finite, and one positive in each row.
Array make_weights(const Case& test, std::mt19937_64& random) {
  Array weights(test.dtype, {test.rows, test.categories}, test.weight_strides);
  const std::uint64_t magnitude = ~0ULL >> (65 - 8 * size_of(test.dtype));
  for (std::int64_t i = 0;
       const std::uint64_t bits : make_values(test.dtype, test.data, weights.size(), random)) {
    weights.set(i++, std::isfinite(number_in(test.dtype, bits)) ? bits & magnitude : 0);
  }
  for (std::int64_t row = 0; row < test.rows; ++row) {
    weights.set(row * test.categories + static_cast<std::int64_t>(random() % test.categories),
                magnitude / 2);
  }
  return weights;
}

/// To the nearest number of the dtype, by way of float as PyTorch goes.
double rounded(DType dtype, double number) {
  if (dtype == DType::float64) return number;
  const auto single = static_cast<float>(number);
  if (dtype == DType::float32 || std::isinf(single) || single == 0) return single;
  const bool is_half = dtype == DType::float16;
  const int last_place = std::max(std::ilogb(single), is_half ? -14 : -126) - (is_half ? 10 : 7);
  const double nearest =
      std::ldexp(std::nearbyint(std::ldexp(double{single}, -last_place)), last_place);
  return nearest >= (is_half ? 0x1p16 : 0x1p128) ? INFINITY : nearest;
}

double next_uniform(std::mt19937& random) {
  const std::uint64_t high = random();
  return std::ldexp(static_cast<double>((high << 32 | random()) % (1ULL << 53)), -53);
}

Sizes best_first(const std::vector<double>& keys, std::int64_t count, bool latest_wins) {
  Sizes order(keys.size());
  std::iota(order.begin(), order.end(), 0);
  if (latest_wins) std::ranges::reverse(order);
  std::ranges::stable_sort(order, std::greater(), [&](std::int64_t i) { return keys[i]; });
  order.resize(count);
  return order;
}

/// Stands in for PyTorch's top-k, with ties the other way round from ours.
void latest_first_topk(const View& keys, const View& positions) {
  for (std::int64_t row = 0; row < keys.sizes()[0]; ++row) {
    std::vector<double> own;
    for (std::int64_t i = 0; i < keys.sizes()[1]; ++i) {
      const std::int64_t place = row * keys.strides()[0] + i * keys.strides()[1];
      own.push_back(keys.dtype() == DType::float64 ? static_cast<const double*>(keys.data())[place]
                                                   : static_cast<const float*>(keys.data())[place]);
    }
    for (std::int64_t i = 0;
         const std::int64_t index : best_first(own, positions.sizes()[1], true)) {
      static_cast<std::int64_t*>(
          positions.data())[row * positions.strides()[0] + i++ * positions.strides()[1]] = index;
    }
  }
}

Sizes expected_row(const Case& test, const std::vector<double>& weights, std::mt19937& random) {
  std::vector<double> numbers;
  if (!test.replacement || test.draws == 1) {
    for (const double weight : weights) {
      const double noise = rounded(test.dtype, -std::log1p(-next_uniform(random)));
      const double zero_key = test.dtype == DType::float16 ? -1 : 0;
      numbers.push_back(weight == 0 ? zero_key : rounded(test.dtype, weight / noise));
    }
    return best_first(numbers, test.draws, test.draws > 1);
  }
  const DType sum_dtype = std::max(test.dtype, DType::float32);
  for (const double weight : weights)
    numbers.push_back(rounded(sum_dtype, (numbers.empty() ? 0 : numbers.back()) + weight));
  Sizes draws(test.draws);
  for (std::int64_t& draw : draws) {
    const double uniform = next_uniform(random);
    const auto is_short = [&](double sum) {
      return rounded(sum_dtype, sum / numbers.back()) < uniform;
    };
    draw = std::ranges::partition_point(numbers, is_short) - numbers.begin();
  }
  return draws;
}

void check_with_twister(const Case& test, std::mt19937_64& random) {
  SCOPED_TRACE(testing::Message() << test);
  Array weights = make_weights(test, random);
  Array output(DType::int64, {test.rows, test.draws}, test.index_strides);
  Array expected = output;
  const auto seed = static_cast<std::uint32_t>(random());
  std::mt19937 reference(seed);
  const bool widens_noise = seed % 3 == 0;
  Case widened = test;
  if (widens_noise) widened.dtype = std::max(test.dtype, DType::float32);
  for (std::int64_t row = 0, place = 0; row < test.rows; ++row) {
    std::vector<double> own(test.categories);
    for (std::int64_t i = 0; i < test.categories; ++i) {
      own[i] = static_cast<double>(number_in(test.dtype, weights.get(row * test.categories + i)));
    }
    for (const std::int64_t index : expected_row(widened, own, reference))
      expected.set(place++, index);
  }
  detail::Twister twister{};
  const auto run = [&, view = weights.upload({})](const Context& context) {
    twister = seeded_twister(seed);
    detail::multinomial(view, output.upload({}), {.twister = &twister},
                        {.replacement = test.replacement}, latest_first_topk, context,
                        widens_noise);
  };
  on_every_kernel({}, 3, run, [&] {
    EXPECT_TRUE(output.uploaded_equals(expected));
    EXPECT_TRUE(is_in_step(twister, reference));
  });
}

TEST(MultinomialFromTwister, FollowsPyTorchsRuleInEveryVariant) {
  std::mt19937_64 random(1);
  for (int turn = 0; turn < 250 && !HasFailure(); ++turn) {
    const Sizes sizes = any_sizes(2, turn % 10 == 0 ? 60'000 : 4000, random);
    Case test{.dtype = kFloats.at(random() % 4),
              .rows = std::min(sizes[0], sizes[1]),
              .categories = std::max(sizes[0], sizes[1]),
              .replacement = turn % 4 == 0,
              .data = kAllData.at(random() % kAllData.size())};
    test.draws = turn % 3 == 0 ? 1 : any_sizes(1, test.categories, random)[0];
    test.index_strides = any_strides({test.rows, test.draws}, false, random);
    check_with_twister(test, random);
  }
}

class Multinomial : public OnEachDevice {
 protected:
  /// All variants must agree, and give valid draws. Returns them.
  Array check(const Case& test, Array& weights) {
    SCOPED_TRACE(testing::Message() << test);
    const View source = weights.upload(device());
    Array output(DType::int64, {test.rows, test.draws}, test.index_strides);
    Array first = output;
    const Philox state{.seed = random_(), .offset = 12};
    const MultinomialOptions options{.replacement = test.replacement};
    const Philox next = multinomial(source, first.upload(device()), state, options, {.threads = 1});
    first.download();
    EXPECT_GT(next.offset, state.offset);
    const auto run = [&](const Context& context) {
      EXPECT_EQ(multinomial(source, output.upload(device()), state, options, context), next);
    };
    reached_.merge(
        on_every_kernel(device(), 3, run, [&] { EXPECT_TRUE(output.uploaded_equals(first)); }));
    for (std::int64_t row = 0; row < test.rows; ++row) check_row(test, weights, first, row);
    return first;
  }

  void check(const Case& test) {
    Array weights = make_weights(test, random_);
    check(test, weights);
  }

  std::mt19937_64 random_{1};
  Coverage reached_;

 private:
  static void check_row(const Case& test, const Array& weights, const Array& draws,
                        std::int64_t row) {
    std::set<std::uint64_t> left;
    for (std::int64_t i = 0; i < test.categories; ++i) {
      if (weights.get(row * test.categories + i) != 0) left.insert(i);
    }
    std::set<std::uint64_t> drawn;
    for (std::int64_t i = 0; i < test.draws; ++i) {
      const std::uint64_t draw = draws.get(row * test.draws + i);
      ASSERT_LT(draw, test.categories);
      ASSERT_TRUE(left.empty() || left.contains(draw)) << "a weight of zero came early";
      if (test.replacement) continue;
      left.erase(draw);
      ASSERT_TRUE(drawn.insert(draw).second);
    }
  }
};

TEST_P(Multinomial, SmallCasesReachEveryVariant) {
  for (const DType dtype : kFloats) {
    check({.dtype = dtype, .rows = 3, .categories = 700});
    check({.dtype = dtype, .rows = 3, .categories = 70, .draws = 40, .data = Data::half_zero});
    check({.dtype = dtype, .rows = 3, .categories = 70, .draws = 90, .replacement = true});
  }
  EXPECT_TRUE(reached_.is_complete());
}

TEST_P(Multinomial, SeededRandomCases) {
  for (int turn = 0; turn < 100 && !HasFailure(); ++turn) {
    const Sizes sizes = any_sizes(2, turn % 20 == 0 ? 300'000 : 5000, random_);
    Case test{.dtype = kFloats.at(random_() % 4),
              .rows = sizes[0],
              .categories = sizes[1],
              .draws = turn % 3 == 0 ? 1 : any_sizes(1, sizes[1], random_)[0],
              .replacement = turn % 4 == 0,
              .data = kAllData.at(random_() % kAllData.size())};
    test.weight_strides = any_strides({test.rows, test.categories}, false, random_);
    test.index_strides = any_strides({test.rows, test.draws}, false, random_);
    check(test);
  }
}

TEST_P(Multinomial, PairsComeUpAsOftenAsTheirWeightsSay) {
  constexpr std::array kWeights{1.0F, 0.0F, 2.0F, 5.0F};
  constexpr std::int64_t kRows = 20'000;
  for (const bool replacement : {false, true}) {
    Array weights(DType::float32, {kRows, 4}, {0, 1});
    for (int i = 0; i < 4; ++i) weights.set(i, std::bit_cast<std::uint32_t>(kWeights.at(i)));
    const Array draws =
        check({.rows = kRows, .categories = 4, .draws = 2, .replacement = replacement}, weights);
    std::array<double, 16> counts{};
    for (std::int64_t row = 0; row < kRows; ++row)
      ++counts.at(4 * draws.get(2 * row) + draws.get(2 * row + 1));
    for (int pair = 0; pair < 16; ++pair) {
      const double first = kWeights.at(pair / 4);
      const double second = !replacement && pair / 4 == pair % 4 ? 0 : kWeights.at(pair % 4);
      const double expected = kRows * first / 8 * second / (replacement ? 8 : 8 - first);
      EXPECT_NEAR(counts.at(pair), expected, 4.5 * std::sqrt(expected)) << pair;
    }
  }
}

TEST_P(Multinomial, SmallBadRowsAreRefusedOrMarked) {
  for (const float bad : {-1e-40F, INFINITY, NAN, -0.0F}) {
    for (const int form : {0, 1, 2}) {
      Array weights(DType::float32, {2, 300});
      for (int i = 0; i < 600; ++i) weights.set(i, i < 300 || bad != 0 ? 0x3F800000 : 0);
      weights.set(500, std::bit_cast<std::uint32_t>(bad));
      Array output(DType::int64, {2, form == 0 ? 1 : 3});
      const auto call = [&] {
        multinomial(weights.upload(device()), output.upload(device()), {},
                    {.replacement = form == 2});
      };
      if (device().kind == Device::Kind::cpu) {
        EXPECT_TRUE(is_refused(call));
        EXPECT_TRUE(output.uploaded_equals(output));
        continue;
      }
      call();
      output.download();
      for (std::int64_t i = 0; i < output.size(); ++i)
        EXPECT_EQ(output.get(i) == ~0ULL, 2 * i >= output.size());
    }
  }
}

TEST_P(Multinomial, BadArgumentsAreRefused) {
  Array weights = make_weights({.rows = 2, .categories = 3}, random_);
  Array whole_numbers(DType::int32, {2, 3});
  const auto draws = [&](Array& from, DType dtype, const Sizes& sizes, Philox state = {}) {
    return is_refused(
        [&] { multinomial(from.upload(device()), Array(dtype, sizes).upload(device()), state); });
  };
  EXPECT_TRUE(draws(weights, DType::int64, {2, 4}));
  EXPECT_TRUE(draws(weights, DType::int64, {3, 1}));
  EXPECT_TRUE(draws(weights, DType::int64, {2}));
  EXPECT_TRUE(draws(weights, DType::int32, {2, 1}));
  EXPECT_TRUE(draws(weights, DType::int64, {2, 1}, {.offset = 1}));
  EXPECT_TRUE(draws(whole_numbers, DType::int64, {2, 1}));
}

GEMCUT_TEST_ON_EACH_DEVICE(Multinomial);

}  // namespace
}  // namespace gemcut::test
