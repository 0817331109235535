// Results of the select family, against std::stable_sort. Small* tests are for compute-sanitizer.

#include "gemcut/select.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "array.h"
#include "gemcut/detail/quantile.h"
#include "kernels.h"
#include "values.h"

namespace gemcut::test {
namespace {

enum class Ask : std::uint8_t { largest, smallest, kth, median, nanmedian, quantile, nanquantile };

/// The input is `rows` by `length`, selected along its last dimension.
struct Case {
  Ask ask;
  std::int64_t rows;
  std::int64_t length;
  std::int64_t k = 1;  ///< Or the number of quantiles.
  DType dtype = DType::float32;
  Data data = Data::bell;
  Sizes strides;
  int threads = 3;
  std::uint64_t seed = 1;

  [[nodiscard]] bool is_topk() const { return ask <= Ask::smallest; }
  [[nodiscard]] bool is_quantile() const { return ask >= Ask::quantile; }
  [[nodiscard]] bool skips_nan() const { return ask == Ask::nanmedian || ask == Ask::nanquantile; }
  [[nodiscard]] std::int64_t answers() const { return is_topk() || is_quantile() ? k : 1; }
};

double fraction(std::int64_t answer) {
  return std::array{0.37, 1.0, 0.0, 0.999, 0.5, 0.37, 0.002}.at(answer % 7);
}

/// The two ranks that an answer comes from.
std::pair<std::int64_t, std::int64_t> ranks_of(const Case& test, std::int64_t answer,
                                               std::int64_t nans) {
  std::int64_t rank = test.is_topk() ? answer : test.k - 1;
  if (test.ask < Ask::median) return {rank, rank};
  const std::int64_t numbers = test.length - nans;
  if (numbers == 0 || (nans > 0 && !test.skips_nan())) {
    rank = test.ask == Ask::quantile ? test.length - 1 : numbers;
  } else if (test.is_quantile()) {
    const double exact = fraction(answer) * static_cast<double>(numbers - 1);
    return {std::llround(std::floor(exact)), std::llround(std::ceil(exact))};
  } else {
    rank = (numbers - 1) / 2;
  }
  return {rank, rank};
}

class Select : public OnEachDevice {
 protected:
  void check(const Case& test) {
    if (HasFailure()) return;
    SCOPED_TRACE(testing::Message()
                 << "ask " << static_cast<int>(test.ask) << ", " << test.rows << " x "
                 << test.length << ", k " << test.k << ", dtype " << static_cast<int>(test.dtype)
                 << ", data " << static_cast<int>(test.data) << ", seed " << test.seed);
    std::mt19937_64 random(test.seed);
    Array keys(test.dtype, {test.rows, test.length}, test.strides);
    const auto bits = make_values(test.dtype, test.data, keys.size(), random);
    for (std::int64_t i = 0; i < keys.size(); ++i) keys.set(i, bits[i]);
    Array q(DType::float64, {test.answers()});
    for (std::int64_t i = 0; i < q.size(); ++i) q.set(i, std::bit_cast<std::uint64_t>(fraction(i)));

    const Sizes sizes{test.rows, test.answers()};
    Array values(test.dtype, sizes);
    Array indices(DType::int64, sizes, {1, 2 * test.rows});
    Array upper(DType::int64, sizes);
    std::array expected{values, indices, upper};
    fill_expected(test, keys, expected);

    const View input = keys.upload(device());
    const View q_view = q.upload(device());
    const auto run = [&](const Context& context) {
      const std::array out{values.upload(device()), indices.upload(device()),
                           upper.upload(device())};
      if (test.is_topk())
        return topk(input, test.k, out[0], out[1], {.largest = test.ask == Ask::largest}, context);
      if (test.ask == Ask::kth) return kthvalue(input, test.k, out[0], out[1], {}, context);
      if (!test.is_quantile())
        return median(input, out[0], out[1], {.skip_nan = test.skips_nan()}, context);
      detail::quantile(input, {.q = &q_view, .lower_indices = &out[1], .upper_indices = &out[2]},
                       {.skip_nan = test.skips_nan()}, context);
    };
    reached_.merge(on_every_kernel(device(), test.threads, run, [&] {
      EXPECT_TRUE(values.uploaded_equals(expected[0]));
      EXPECT_TRUE(indices.uploaded_equals(expected[1]));
      EXPECT_TRUE(upper.uploaded_equals(expected[2]));
    }));
  }

  static void fill_expected(const Case& test, const Array& keys, std::array<Array, 3>& expected) {
    std::vector<std::pair<long double, std::int64_t>> row(test.length);
    for (std::int64_t index = 0; index < test.rows; ++index) {
      for (std::int64_t i = 0; i < test.length; ++i) {
        row[i] = {sort_key_in(test.dtype, keys.get(index * test.length + i)), i};
      }
      std::ranges::stable_sort(row, [&](const auto& a, const auto& b) {
        return test.ask == Ask::largest ? b.first < a.first : a.first < b.first;
      });
      const auto nans =
          std::ranges::count_if(row, [](const auto& each) { return each.first == kNanSortKey; });
      for (std::int64_t answer = 0; answer < test.answers(); ++answer) {
        const auto [lower, upper] = ranks_of(test, answer, nans);
        const std::int64_t to = index * test.answers() + answer;
        expected[1].set(to, row[lower].second);
        if (test.is_quantile()) {
          expected[2].set(to, row[upper].second);
        } else {
          expected[0].set(to, keys.get(index * test.length + row[lower].second));
        }
      }
    }
  }

  /// Every question that the dtype allows.
  void check_all(Case test) {
    const std::int64_t length = test.length;
    const std::initializer_list<std::pair<Ask, std::int64_t>> questions{
        {Ask::largest, 1 + length / 100},
        {Ask::smallest, 1 + length / 3},
        {Ask::kth, 1 + length / 7},
        {Ask::median, 1},
        {Ask::nanmedian, 1},
        {Ask::quantile, 2},
        {Ask::nanquantile, 4}};
    for (const auto& [ask, k] : questions) {
      test.ask = ask;
      test.k = k;
      if (!test.is_quantile() || test.dtype >= DType::float16) check(test);
    }
  }

  Coverage reached_;
};

TEST_P(Select, SmallCasesReachEveryVariant) {
  for (const std::int64_t length : {1, 5, 9, 31, 100, 700, 20'001}) {
    check_all({.rows = 2, .length = length, .data = Data::clusters});
  }
  check({.ask = Ask::median, .rows = 1, .length = 150'001, .dtype = DType::int16});
  check({.ask = Ask::median, .rows = 1, .length = 200'001});
  check_all({.rows = 5, .length = 64, .data = Data::clusters});
  EXPECT_TRUE(reached_.is_complete());
}

TEST_P(Select, EveryDTypeAndKindOfData) {
  for (const DType dtype : kAllDTypes) {
    for (const Data data : kAllData) {
      check_all({.rows = 19, .length = 9, .dtype = dtype, .data = data});
      check_all({.rows = 1, .length = 3001, .dtype = dtype, .data = data});
    }
  }
}

TEST_P(Select, LengthsAroundEachThreshold) {
  for (std::int64_t length = 1; length <= 34; ++length) check_all({.rows = 33, .length = length});
  for (std::int64_t power = 64; power <= 32768; power *= 2) {
    for (const std::int64_t length : {power - 1, power, power + 1}) {
      check_all({.rows = 2, .length = length, .dtype = DType::float16});
    }
  }
}

TEST_P(Select, FewOfShortRowsAndTheirMedians) {
  for (const DType dtype : {DType::float32, DType::bfloat16, DType::int32}) {
    for (const Data data : kAllData) {
      for (const auto& [length, k] :
           {std::pair{8, 8}, {32, 2}, {40, 3}, {256, 8}, {264, 9}, {512, 16}}) {
        check({.ask = k % 2 == 0 ? Ask::largest : Ask::smallest,
               .rows = 9,
               .length = length,
               .k = k,
               .dtype = dtype,
               .data = data});
      }
      for (const std::int64_t length : {2, 7, 18, 31, 32}) {
        check({.ask = Ask::nanmedian, .rows = 9, .length = length, .dtype = dtype, .data = data});
      }
    }
  }
}

TEST_P(Select, FewOfRowsThatFitInTheCache) {
  std::size_t turn = 0;
  for (const auto& [length, k] :
       {std::pair{5, 4}, {31, 3}, {32, 32}, {33, 5}, {513, 1}, {700, 31}, {2048, 32}, {2049, 33}}) {
    for (const Data data : kAllData) {
      const DType dtype = kAllDTypes.at(turn++ % kAllDTypes.size());
      for (const Ask ask : {Ask::largest, Ask::smallest})
        check({.ask = ask,
               .rows = length < 100 ? 70 : 3,
               .length = length,
               .k = k,
               .dtype = dtype,
               .data = data});
      check({.ask = Ask::nanquantile, .rows = 2, .length = length, .k = k, .data = data});
    }
  }
}

TEST_P(Select, EveryRangeOfK) {
  constexpr std::int64_t kLength = 40'000;
  for (const std::int64_t k : {1, 2, 50, 1249, 1250, 1251, 5461, 5462, 20'000, 39'999, 40'000}) {
    for (const Data data : {Data::bell, Data::extremes}) {
      check({.ask = Ask::largest, .rows = 2, .length = kLength, .k = k, .data = data});
      check({.ask = Ask::kth,
             .rows = 1,
             .length = kLength,
             .k = k,
             .dtype = DType::int64,
             .data = data});
    }
  }
}

TEST_P(Select, LongRowsOfSkewedData) {
  for (const Data data : kAllData)
    check_all({.rows = 1, .length = 150'001, .data = data, .threads = 4});
}

// A biased sample would miss the same way for ever, most of all when the row is only a few times
// as long as the sample.
TEST_P(Select, OrderedRowsThatAreNoMultipleOfTheSample) {
  for (std::int64_t length = 2100; length < 40'000; length += length / 5) {
    for (const Data data : {Data::ascending, Data::all_equal}) {
      check({.ask = Ask::median, .rows = 1, .length = length, .data = data});
    }
  }
}

TEST_P(Select, SmallKWhereTheBestElementsAreNeighbours) {
  for (const Data data : {Data::ascending, Data::all_equal}) {
    check({.ask = Ask::largest, .rows = 2, .length = 30'011, .k = 120, .data = data});
    check({.ask = Ask::smallest,
           .rows = 1,
           .length = 4099,
           .k = 32,
           .dtype = DType::int64,
           .data = data});
  }
}

TEST_P(Select, RowsThatNeedSeveralLevels) {
  check({.ask = Ask::nanmedian, .rows = 2, .length = 2'500'003, .data = Data::extremes});
  for (const std::int64_t length : {1 << 20, (1 << 20) + 1}) {
    check({.ask = Ask::largest, .rows = 1, .length = length, .k = 300, .data = Data::ascending});
  }
  check({.ask = Ask::quantile, .rows = 1, .length = 4'200'000, .k = 5, .data = Data::few_values});
  check({.ask = Ask::median, .rows = 2, .length = 300'000, .data = Data::random_bits});
  check({.ask = Ask::largest, .rows = 1, .length = 3'000'000, .k = 4000, .dtype = DType::bfloat16});
}

TEST_P(Select, ManyRows) {
  check_all({.rows = 20'000, .length = 7});
  check_all({.rows = 1500, .length = 100, .strides = {1, 1500}});
  check_all({.rows = 131, .length = 300, .dtype = DType::float16, .strides = {1, 131}});
  check({.ask = Ask::smallest, .rows = 300, .length = 2100, .k = 16, .dtype = DType::float64});
  check({.ask = Ask::quantile, .rows = 3, .length = 20'000, .k = 1000});
}

TEST_P(Select, SeededRandomCases) {
  for (std::uint64_t seed = 0; seed < 300; ++seed) {
    std::mt19937_64 random(seed);
    const auto up_to = [&](std::int64_t most) {
      return static_cast<std::int64_t>(std::pow(most, std::generate_canonical<double, 32>(random)));
    };
    Case test{.ask = static_cast<Ask>(random() % 7),
              .length = up_to(60'000),
              .data = kAllData.at(random() % kAllData.size()),
              .threads = static_cast<int>(1 + random() % 5),
              .seed = seed};
    test.rows = up_to(60'000 / test.length);
    test.k = up_to(test.is_quantile() ? 9 : test.length);
    test.dtype = kAllDTypes.at(kAllDTypes.size() - 1 - random() % (test.is_quantile() ? 4 : 13));
    const std::array<Sizes, 6> layouts{
        {{}, {1, test.rows}, {3 * test.length + 1, 3}, {test.length, -1}, {1, 1}, {1, 0}}};
    test.strides = layouts.at(random() % layouts.size());
    check(test);
  }
}

TEST_P(Select, QuantilesOfAWholeTransposedArray) {
  Array input(DType::float64, {2, 3}, {1, 2});
  const std::array numbers{8.0, 1.0, 32.0, 2.0, 16.0, 4.0};
  for (int i = 0; i < 6; ++i) input.set(i, std::bit_cast<std::uint64_t>(numbers.at(i)));
  // The rank of 0.75 is 3.75.
  const std::initializer_list<std::pair<Interpolation, double>> answers{
      {Interpolation::linear, 14},
      {Interpolation::lower, 8},
      {Interpolation::higher, 16},
      {Interpolation::nearest, 16},
      {Interpolation::midpoint, 12}};
  for (const auto& [interpolation, answer] : answers) {
    Array value(DType::float64, {});
    Array expected = value;
    expected.set(0, std::bit_cast<std::uint64_t>(answer));
    quantile(input.upload(device()), 0.75, value.upload(device()),
             {.dim = std::nullopt, .interpolation = interpolation});
    EXPECT_TRUE(value.uploaded_equals(expected));
  }
}

GEMCUT_TEST_ON_EACH_DEVICE(Select);

}  // namespace
}  // namespace gemcut::test
