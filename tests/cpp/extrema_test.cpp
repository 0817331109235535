// Results of the extrema family. Tests named Small* are the ones for compute-sanitizer.

#include "gemcut/extrema.h"

#include <cmath>

#include "kernels.h"
#include "layouts.h"
#include "values.h"

namespace gemcut::test {
namespace {

/// One of each kind that has kernels of its own.
constexpr std::array kKernelDTypes{DType::uint8,   DType::int16,    DType::int32,   DType::uint64,
                                   DType::float16, DType::bfloat16, DType::float32, DType::float64};

struct Case {
  DType dtype = DType::float32;
  Sizes sizes;
  std::vector<int> dims;  ///< Those to reduce; a scan takes the first.
  Data data = Data::bell;
  bool is_least = false;
  Sizes input_strides;
  bool has_odd_results = false;  ///< With gaps, and in any order.
  int threads = 3;
  std::uint64_t seed = 1;
};

std::string describe(const Case& test) {
  return (testing::Message() << "dtype " << static_cast<int>(test.dtype) << ", sizes "
                             << testing::PrintToString(test.sizes) << ", strides "
                             << testing::PrintToString(test.input_strides) << ", dims "
                             << testing::PrintToString(test.dims) << ", data "
                             << static_cast<int>(test.data) << ", least " << test.is_least
                             << ", seed " << test.seed)
      .GetString();
}

bool beats(long double number, long double other, bool is_least) {
  return is_least ? is_less(-other, -number) : is_less(other, number);
}

/// A case's input, and its elements as numbers.
struct Input {
  explicit Input(const Case& test)
      : random(test.seed), array(test.dtype, test.sizes, test.input_strides) {
    const std::vector<std::uint64_t> bits =
        make_values(test.dtype, test.data, array.size(), random);
    for (std::int64_t i = 0; i < array.size(); ++i) array.set(i, bits[i]);
    for (std::int64_t i = 0; i < array.size(); ++i) {
      numbers.push_back(number_in(test.dtype, array.get(i)));
    }
  }

  Array result(const Case& test, DType dtype, const Sizes& sizes) {
    return {dtype, sizes, test.has_odd_results ? any_strides(sizes, false, random) : Sizes{}};
  }

  std::mt19937_64 random;
  Array array;
  std::vector<long double> numbers;
};

/// For each result, its row's elements in order, as row-major indices into the input.
std::vector<std::vector<std::int64_t>> rows_of(const Sizes& sizes, const Sizes& result_sizes) {
  const auto product = [](const Sizes& factors) {
    return std::reduce(factors.begin(), factors.end(), std::int64_t{1}, std::multiplies());
  };
  std::vector<std::vector<std::int64_t>> rows(product(result_sizes));
  for (std::int64_t index = 0, count = product(sizes); index < count; ++index) {
    std::int64_t row = 0;
    std::int64_t rest = index;
    std::int64_t weight = 1;
    for (std::size_t dim = sizes.size(); dim-- > 0; rest /= sizes[dim]) {
      if (result_sizes[dim] != 1) row += rest % sizes[dim] * weight;
      weight *= result_sizes[dim];
    }
    rows[row].push_back(index);
  }
  return rows;
}

/// Without an index, any NaN stands for a NaN and either zero for a zero.
testing::AssertionResult holds_numbers_of(const Array& uploaded, const View& view, Array expected) {
  Array actual = uploaded;
  actual.download();
  for (std::int64_t i = 0; i < expected.size(); ++i) {
    const long double own = number_in(view.dtype(), actual.get(i));
    const long double wanted = number_in(view.dtype(), expected.get(i));
    if (!is_less(own, wanted) && !is_less(wanted, own)) expected.set(i, actual.get(i));
  }
  return uploaded.uploaded_equals(expected);
}

class Extrema : public OnEachDevice {
 protected:
  void check_reduction(const Case& test) {
    if (HasFailure()) return;
    SCOPED_TRACE(describe(test));
    Input input(test);
    Sizes sizes = test.sizes;
    for (const int dim : test.dims) sizes[dim] = 1;
    Array values = input.result(test, test.dtype, sizes);
    Array others = input.result(test, test.dtype, sizes);
    Array indices = input.result(test, DType::int64, sizes);
    Array expected_values = values;
    Array expected_others = others;
    Array expected_indices = indices;
    std::int64_t result = 0;
    for (const std::vector<std::int64_t>& row : rows_of(test.sizes, sizes)) {
      const auto first_extreme = [&](bool is_least) {
        return std::ranges::min_element(row, [&](std::int64_t a, std::int64_t b) {
          return beats(input.numbers[a], input.numbers[b], is_least);
        });
      };
      const auto found = first_extreme(test.is_least);
      expected_indices.set(result, found - row.begin());
      expected_values.set(result, input.array.get(*found));
      expected_others.set(result++, input.array.get(*first_extreme(!test.is_least)));
    }

    const View source = input.array.upload(device());
    const View to_values = values.upload(device());
    const View to_others = others.upload(device());
    const View to_indices = indices.upload(device());
    const auto on_each = [&](const auto& run, const auto& check) {
      const auto run_afresh = [&](const Context& context) {
        for (Array* const array : {&values, &others, &indices}) array->upload(device());
        run(context);
      };
      reduction_variants_.merge(on_every_kernel(device(), test.threads, run_afresh, check));
    };
    on_each(
        [&](const Context& context) {
          test.is_least ? amin(source, to_values, to_indices, context)
                        : amax(source, to_values, to_indices, context);
        },
        [&] {
          EXPECT_TRUE(values.uploaded_equals(expected_values));
          EXPECT_TRUE(indices.uploaded_equals(expected_indices));
        });
    // Which NaN and which zero is left open, but every kernel must give those of the first.
    const auto check_bounds = [&](Array& array, const View& view, const Array& expected,
                                  std::optional<Array>& first) {
      EXPECT_TRUE(holds_numbers_of(array, view, expected));
      if (!first) first.emplace(array).download();
      EXPECT_TRUE(array.uploaded_equals(*first));
    };
    std::optional<Array> first_values;
    std::optional<Array> first_others;
    on_each(
        [&](const Context& context) {
          aminmax(source, test.is_least ? to_values : to_others,
                  test.is_least ? to_others : to_values, context);
        },
        [&] {
          check_bounds(values, to_values, expected_values, first_values);
          check_bounds(others, to_others, expected_others, first_others);
        });
    first_values.reset();
    on_each(
        [&](const Context& context) {
          test.is_least ? amin(source, to_values, context) : amax(source, to_values, context);
        },
        [&] { check_bounds(values, to_values, expected_values, first_values); });
    const auto find_indices = [&](const Context& context) {
      (test.is_least ? argmin : argmax)(source, to_indices, context);
    };
    const auto check_indices = [&] { EXPECT_TRUE(indices.uploaded_equals(expected_indices)); };
    if (indices.size() == input.array.size()) on_each(find_indices, check_indices);
    indices.upload(device());
    find_indices({});
    check_indices();
    EXPECT_TRUE(input.array.uploaded_equals(input.array));
  }

  void check_scan(const Case& test) {
    if (HasFailure()) return;
    SCOPED_TRACE("scan of " + describe(test));
    Input input(test);
    Sizes one_per_row = test.sizes;
    if (!one_per_row.empty()) one_per_row[test.dims[0]] = 1;
    Array values = input.result(test, test.dtype, test.sizes);
    Array indices = input.result(test, DType::int64, test.sizes);
    Array expected_values = values;
    Array expected_indices = indices;
    for (const std::vector<std::int64_t>& row : rows_of(test.sizes, one_per_row)) {
      for (std::size_t i = 0, best = 0; i < row.size(); ++i) {
        if (!beats(input.numbers[row[best]], input.numbers[row[i]], test.is_least)) best = i;
        expected_values.set(row[i], input.array.get(row[best]));
        expected_indices.set(row[i], best);
      }
    }

    const View source = input.array.upload(device());
    const auto run = [&](const Context& context) {
      (test.is_least ? cummin : cummax)(source, values.upload(device()), indices.upload(device()),
                                        {.dim = test.dims.empty() ? 0 : test.dims[0]}, context);
    };
    const auto check = [&] {
      EXPECT_TRUE(values.uploaded_equals(expected_values));
      EXPECT_TRUE(indices.uploaded_equals(expected_indices));
    };
    scan_variants_.merge(on_every_kernel(device(), test.threads, run, check));
  }

  void check(const Case& test) {
    check_reduction(test);
    check_scan(test);
  }

  Coverage reduction_variants_;
  Coverage scan_variants_;
};

TEST_P(Extrema, SmallCasesReachEveryVariant) {
  for (const DType dtype : {DType::int8, DType::bfloat16, DType::float32, DType::float64}) {
    for (const Sizes& sizes : {Sizes{301, 7}, Sizes{50, 48}, Sizes{3, 2501}}) {
      for (const int dim : {0, 1}) check({.dtype = dtype, .sizes = sizes, .dims = {dim}});
    }
    check_reduction({.dtype = dtype, .sizes = {9, 3, 35}, .dims = {0, 2}});
  }
  check_reduction({.sizes = {9, 1, 3}, .dims = {1}, .has_odd_results = true});
  check_reduction({.sizes = {9, 1, 3}, .dims = {1}});
  check_reduction({.sizes = {2, 50001}, .dims = {1}});  // For a cluster of blocks.
  EXPECT_TRUE(reduction_variants_.is_complete());
  EXPECT_TRUE(scan_variants_.is_complete());
}

TEST_P(Extrema, EveryDTypeAndKindOfData) {
  for (const DType dtype : kAllDTypes) {
    for (const Data data : kAllData) {
      for (const bool is_least : {false, true}) {
        for (const auto& [sizes, dim] :
             {std::pair{Sizes{70, 3}, 1}, {Sizes{19, 80}, 0}, {Sizes{2, 2203}, 1}}) {
          check(
              {.dtype = dtype, .sizes = sizes, .dims = {dim}, .data = data, .is_least = is_least});
        }
      }
    }
  }
}

TEST_P(Extrema, EveryShortLength) {
  for (std::int64_t length = 1; length <= 70; ++length) {
    for (const DType dtype : {DType::int8, DType::float16, DType::float32, DType::int64}) {
      for (const int dim : {0, 1}) {
        check({.dtype = dtype, .sizes = {17, length}, .dims = {dim}, .data = Data::few_values});
      }
    }
  }
}

TEST_P(Extrema, LengthsAroundEachPowerOfTwo) {
  std::size_t turn = 0;
  for (std::int64_t power = 128; power <= 65536; power *= 2) {
    for (const std::int64_t length : {power - 1, power, power + 1}) {
      for (const Data data : {Data::ascending, Data::bell}) {
        const DType dtype = kKernelDTypes.at(turn++ % kKernelDTypes.size());
        check({.dtype = dtype, .sizes = {2, length}, .dims = {1}, .data = data});
        check({.dtype = dtype, .sizes = {length, 2}, .dims = {0}, .data = data});
      }
      check_reduction({.sizes = {2, length}, .dims = {0}});
    }
  }
}

TEST_P(Extrema, NarrowColumnNumbersDoNotWrap) {
  check_reduction(
      {.dtype = DType::int8, .sizes = {700, 64}, .dims = {0}, .data = Data::random_bits});
  check_reduction({.dtype = DType::int16,
                   .sizes = {140'000, 2},
                   .dims = {0},
                   .data = Data::ascending,
                   .threads = 1});
}

TEST_P(Extrema, LargeInputsAreSharedOut) {
  check({.sizes = {1'000'003}, .dims = {0}, .data = Data::half_zero, .is_least = true});
  check({.dtype = DType::bfloat16, .sizes = {3, 400'001}, .dims = {1}, .threads = 7});
  check({.dtype = DType::float16, .sizes = {3000, 136}, .dims = {0}, .threads = 2});
  check({.dtype = DType::uint8, .sizes = {300'000, 3}, .dims = {1}, .data = Data::few_values});
  check_reduction({.sizes = {7, 1, 5001}, .dims = {1}, .input_strides = {1, 1, 7}});
}

TEST_P(Extrema, EverySetOfDimensionsInEveryLayout) {
  const Sizes sizes{5, 16, 9, 12};
  const Sizes channels_last{16 * 9 * 12, 1, 12 * 16, 16};
  const Sizes gapped{5000, 300, 31, 2};
  const Sizes backwards{-1, 5, -80, 720};
  const Sizes overlapping{1, 1, 1, 1};
  const Sizes expanded{0, 12, 0, 1};
  for (unsigned set = 0; set < 16; ++set) {
    std::vector<int> dims;
    for (int dim = 0; dim < 4; ++dim) {
      if ((set >> dim & 1) != 0) dims.push_back(dim);
    }
    for (const Sizes& strides :
         {Sizes{}, channels_last, gapped, backwards, overlapping, expanded}) {
      const Case test{.sizes = sizes,
                      .dims = dims,
                      .data = Data::half_zero,
                      .is_least = true,
                      .input_strides = strides,
                      .has_odd_results = set % 3 == 0};
      dims.size() == 1 ? check(test) : check_reduction(test);
    }
  }
}

TEST_P(Extrema, LongSegmentsThatShareCacheLines) {
  for (const std::int64_t length : {255, 256, 257, 9001}) {
    for (const Data data : {Data::few_values, Data::bell}) {
      check_reduction(
          {.sizes = {length, 5}, .dims = {0, 1}, .data = data, .input_strides = {12, 2}});
      check_reduction({.dtype = DType::int8,
                       .sizes = {length, 3, 9},
                       .dims = {0, 1},
                       .data = data,
                       .input_strides = {40, 10, 1}});
    }
  }
}

TEST_P(Extrema, EmptyBatchesAndZeroDimensions) {
  check({.sizes = {}, .dims = {}});
  check({.sizes = {0, 5}, .dims = {1}});
  check({.sizes = {1, 1}, .dims = {0}});
  check_scan({.sizes = {5, 0}, .dims = {1}});
}

TEST_P(Extrema, SeededRandomCases) {
  for (std::uint64_t seed = 0; seed < 250; ++seed) {
    std::mt19937_64 random(seed);
    const auto pick = [&](const auto& choices) { return choices[random() % choices.size()]; };
    Case test{.dtype = pick(kAllDTypes),
              .sizes = any_sizes(1, seed % 10 == 0 ? 200'000 : 15'000, random),
              .data = pick(kAllData),
              .is_least = random() % 2 == 0,
              .has_odd_results = random() % 2 == 0,
              .threads = static_cast<int>(1 + random() % 6),
              .seed = seed};
    test.input_strides = any_strides(test.sizes, true, random);
    do {
      test.dims.push_back(static_cast<int>(random() % test.sizes.size()));
    } while (random() % 2 == 0);
    check(test);
  }
}

TEST_P(Extrema, BadArgumentsAreRefusedWithNothingWritten) {
  Array input(DType::float32, {2, 3});
  Array values(DType::float32, {2, 1});
  Array indices(DType::int64, {2, 1});
  const View source = input.upload(device());
  const View to_values = values.upload(device());
  const View to_indices = indices.upload(device());
  const auto shaped = [&](const View& view, const Dims& sizes) {
    return View(view.data(), view.dtype(), sizes, View::row_major_strides(sizes), device());
  };
  EXPECT_TRUE(is_refused([&] { amax(source, shaped(to_values, {2})); }));
  EXPECT_TRUE(is_refused([&] { amax(source, shaped(to_values, {1, 2})); }));
  EXPECT_TRUE(is_refused([&] { amax(shaped(source, {2, 0}), to_values); }));
  EXPECT_TRUE(is_refused([&] { amin(source, to_indices); }));
  EXPECT_TRUE(is_refused([&] { amin(source, to_values, shaped(to_indices, {1, 1})); }));
  EXPECT_TRUE(is_refused([&] { argmax(source, to_values); }));
  EXPECT_TRUE(is_refused([&] { aminmax(source, to_values, to_values); }));
  EXPECT_TRUE(is_refused([&] { amax(source, shaped(source, {2, 1})); }));
  EXPECT_TRUE(is_refused([&] { cummax(source, to_values, to_indices); }));
  EXPECT_TRUE(
      is_refused([&] { cummin(shaped(source, {2, 1}), to_values, to_indices, {.dim = 2}); }));
  for (const Array* array : {&input, &values, &indices})
    EXPECT_TRUE(array->uploaded_equals(*array));
}

GEMCUT_TEST_ON_EACH_DEVICE(Extrema);

}  // namespace
}  // namespace gemcut::test
