// Results of the sort family. Tests named Small* are the ones for compute-sanitizer.

#include <algorithm>
#include <numeric>

#include "gemcut/detail/overrides.h"
#include "sort_case.h"

namespace gemcut::test {
namespace {

constexpr std::array kForms{Form::sort, Form::argsort, Form::values_only, Form::by_key};
constexpr std::array kOneDTypePerWidth{DType::uint8, DType::bfloat16, DType::float32, DType::int64};

class Sort : public OnEachDevice {
 protected:
  void check(const SortCase& test) {
    if (!HasFailure()) reached_.merge(check_sort(test, device()));
  }

  Coverage reached_;
};

TEST_P(Sort, SmallCasesReachEveryVariant) {
  for (const std::int64_t length : {1, 3, 7, 16, 30, 50, 100, 200, 500, 1100, 9000}) {
    check({.sizes = {3, length}, .data = Data::clusters});
    check({.dtype = DType::float64,
           .sizes = {length, 2},
           .data = Data::close_with_outliers,
           .dim = 0});
    check({.dtype = DType::float16, .sizes = {2, length}, .form = Form::argsort});
  }
  check({.dtype = DType::int32, .sizes = {9000}, .data = Data::few_values});
  check({.dtype = DType::int64, .sizes = {9000}, .data = Data::few_values, .descending = true});
  check({.dtype = DType::int64, .sizes = {2, 5000}, .data = Data::close_with_outliers});
  check({.dtype = DType::bfloat16, .sizes = {20, 9}, .form = Form::values_only});
  check({.dtype = DType::int32, .sizes = {6000}, .form = Form::values_only});
  check({.dtype = DType::uint32, .sizes = {5000}, .form = Form::by_key, .low_bits = 11});
  EXPECT_TRUE(reached_.is_complete());
}

TEST_P(Sort, EveryDTypeAndKindOfData) {
  for (const DType dtype : kAllDTypes) {
    for (const Data data : kAllData) {
      for (const Sizes& sizes : {Sizes{37, 13}, Sizes{9, 201}, Sizes{2, 3001}, Sizes{20011}}) {
        for (const bool descending : {false, true}) {
          check({.dtype = dtype, .sizes = sizes, .data = data, .descending = descending});
        }
      }
    }
  }
}

TEST_P(Sort, IntegersWhoseRangeHasEachWidth) {
  for (int width = 0; width <= 26; ++width) {
    const std::int64_t distinct = std::int64_t{1} << width;
    // The ranges cross zero, cross a carry out of the low word, and end at the largest integer.
    for (const std::int64_t least :
         {-distinct / 2, (std::int64_t{5} << 32) - distinct / 3, INT64_MAX - (distinct - 1)}) {
      for (const bool descending : {false, true}) {
        check({.dtype = DType::int64,
               .sizes = {9001},
               .data = Data::random_bits,
               .descending = descending,
               .least = least,
               .distinct = static_cast<std::uint64_t>(distinct)});
      }
    }
  }
}

TEST_P(Sort, KeysAloneKeepTheirBitsAndTheOrderOfTies) {
  for (const DType dtype : kAllDTypes) {
    for (const Data data : kAllData) {
      for (const Sizes& sizes : {Sizes{19, 13}, Sizes{5003}}) {
        check({.dtype = dtype,
               .sizes = sizes,
               .data = data,
               .descending = static_cast<int>(data) % 2 == 0,
               .form = Form::values_only});
      }
    }
  }
  for (const Data data : kAllData) {
    check({.sizes = {100'003}, .data = data, .form = Form::values_only});
  }
  for (const DType dtype : {DType::int8, DType::float16, DType::float64}) {
    check({.dtype = dtype,
           .sizes = {100'003},
           .data = Data::extremes,
           .descending = true,
           .form = Form::values_only});
  }
  check({.sizes = {70'001, 2}, .data = Data::random_bits, .dim = 0, .form = Form::values_only});
}

TEST_P(Sort, KeysAloneAroundEachSizeOfNetwork) {
  for (std::int64_t power = 2; power <= 8192; power *= 2) {
    for (const std::int64_t length : {power - 1, power, power + 1, power * 3 / 2}) {
      for (const DType dtype : {DType::uint32, DType::float64}) {
        check({.dtype = dtype,
               .sizes = {length},
               .data = Data::random_bits,
               .form = Form::values_only});
      }
    }
  }
}

TEST_P(Sort, EveryShortLength) {
  for (std::int64_t length = 1; length <= 70; ++length) {
    for (const DType dtype : kOneDTypePerWidth) {
      check({.dtype = dtype, .sizes = {35, length}, .data = Data::clusters});
    }
  }
}

TEST_P(Sort, LengthsAroundEachPowerOfTwo) {
  for (std::int64_t power = 128; power <= 65536; power *= 2) {
    for (const std::int64_t length : {power - 1, power, power + 1}) {
      for (const DType dtype : kOneDTypePerWidth) {
        for (const Data data : {Data::clusters, Data::extremes}) {
          check({.dtype = dtype, .sizes = {power <= 2048 ? 9 : 1, length}, .data = data});
        }
      }
    }
  }
}

TEST_P(Sort, ManyRowsFillWholeTiles) {
  for (const std::int64_t length : {2, 7, 16, 33, 120, 196, 600}) {
    const std::int64_t count = 300'007 / length;
    check({.sizes = {count, length}});
    check({.dtype = DType::int16, .sizes = {length, count}, .dim = 0, .descending = true});
  }
  check({.sizes = {2100, 601}, .dim = 0});
}

TEST_P(Sort, LongRowsOfSkewedData) {
  for (const Data data : kAllData) {
    check({.sizes = {300'001}, .data = data, .threads = 5});
    check({.dtype = DType::int64,
           .sizes = {3, 70'001},
           .data = data,
           .descending = true,
           .threads = 2});
  }
}

TEST_P(Sort, RowsOfOverAMillion) {
  check({.sizes = {2'100'001}, .data = Data::half_zero});
  check({.dtype = DType::float64, .sizes = {1'200'000}, .data = Data::close_with_outliers});
  check({.dtype = DType::bfloat16, .sizes = {4, 1'000'000}, .form = Form::argsort});
  check({.dtype = DType::int16, .sizes = {2'100'000}, .form = Form::values_only});
  check({.dtype = DType::int32,
         .sizes = {2, 1'150'000},
         .form = Form::values_only,
         .input_strides = {1'150'007, 1}});
  check({.dtype = DType::uint32,
         .sizes = {2'100'000},
         .data = Data::random_bits,
         .form = Form::by_key});
}

TEST_P(Sort, ColumnsInBandsOfEveryForm) {
  for (const Form form : kForms) {
    check({.sizes = {300, 203}, .dim = 0, .form = form});
    check({.dtype = DType::int8, .sizes = {3, 150, 11}, .dim = 1, .form = form, .threads = 1});
  }
}

TEST_P(Sort, EveryFormAndLayout) {
  for (const std::int64_t n : {6, 150, 1300, 17000}) {
    const Sizes sizes{2, n, 3};
    const Sizes rows_first{3 * n, 1, n};
    const Sizes gapped{8 * n + 5, 8, 2};
    const Sizes backwards{-3 * n, -1, n};
    const Sizes overlapping{1, 1, 1};
    const Sizes expanded{0, 1, 0};
    const Sizes constant_rows{3, 0, 1};
    for (const Form form : kForms) {
      for (const Sizes& input :
           {Sizes{}, rows_first, gapped, backwards, overlapping, expanded, constant_rows}) {
        for (const auto& [values, indices] :
             {std::pair{Sizes{}, Sizes{}}, {rows_first, rows_first}, {gapped, backwards}}) {
          check({.sizes = sizes,
                 .dim = 1,
                 .form = form,
                 .input_strides = input,
                 .values_strides = values,
                 .indices_strides = indices});
        }
      }
    }
  }
}

TEST_P(Sort, ByKeyCarriesEveryWidthOfPayload) {
  for (const DType dtype : kOneDTypePerWidth) {
    for (const DType payload : kOneDTypePerWidth) {
      for (const Sizes& sizes : {Sizes{20, 9}, Sizes{3, 700}, Sizes{21000}}) {
        check({.dtype = dtype, .sizes = sizes, .form = Form::by_key, .payload = payload});
      }
    }
  }
}

TEST_P(Sort, ByKeyReadsOnlyTheLowBits) {
  for (const DType dtype : {DType::int8, DType::float16, DType::int32, DType::uint64}) {
    for (const int bits : {1, 7, 8, 9, 15, 16, 17, 31, 32, 33, 43, 63, 64}) {
      if (bits > 8 * size_of(dtype)) continue;
      for (const Sizes& sizes : {Sizes{20, 40}, Sizes{18000}}) {
        for (const bool descending : {false, true}) {
          check({.dtype = dtype,
                 .sizes = sizes,
                 .data = Data::random_bits,
                 .descending = descending,
                 .form = Form::by_key,
                 .low_bits = bits});
        }
      }
    }
  }
}

TEST_P(Sort, EmptyAndZeroDimensional) {
  for (const Form form : kForms) {
    for (const Sizes& sizes : {Sizes{}, Sizes{0}, Sizes{0, 5}, Sizes{5, 0}, Sizes{1, 1}}) {
      check({.sizes = sizes, .dim = 0, .form = form});
    }
  }
}

/// Dimensions in any order, some with gaps and some backwards.
Sizes random_strides(const Sizes& sizes, std::mt19937_64& random) {
  std::vector<std::size_t> order(sizes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, random);
  Sizes strides(sizes.size());
  std::int64_t stride = 1;
  for (const std::size_t dim : order) {
    if (random() % 4 == 0) ++stride;
    strides[dim] = random() % 5 == 0 ? -stride : stride;
    stride *= sizes[dim];
  }
  return strides;
}

TEST_P(Sort, SeededRandomCases) {
  for (std::uint64_t seed = 0; seed < 120; ++seed) {
    std::mt19937_64 random(seed);
    const auto pick = [&](const auto& choices) { return choices[random() % choices.size()]; };
    SortCase test{.dtype = pick(kAllDTypes),
                  .sizes = Sizes(1 + random() % 4),
                  .data = pick(kAllData),
                  .descending = random() % 2 == 0,
                  .form = pick(kForms),
                  .payload = pick(kOneDTypePerWidth),
                  .threads = static_cast<int>(1 + random() % 6),
                  .seed = seed};
    std::int64_t room = 100'000;
    for (std::int64_t& size : test.sizes) {
      size = static_cast<std::int64_t>(std::pow(room, std::generate_canonical<double, 32>(random)));
      room /= size;
    }
    std::ranges::shuffle(test.sizes, random);
    test.dim = static_cast<int>(random() % test.sizes.size());
    // A variant for long rows clears a table for each, so very many would take minutes.
    std::int64_t rows_left = 2000;
    for (int dim = 0; dim < std::ssize(test.sizes); ++dim) {
      if (dim == test.dim) continue;
      test.sizes[dim] = std::min(test.sizes[dim], rows_left);
      rows_left /= test.sizes[dim];
    }
    test.input_strides = random_strides(test.sizes, random);
    test.values_strides = random_strides(test.sizes, random);
    test.indices_strides =
        random() % 2 == 0 ? test.values_strides : random_strides(test.sizes, random);
    check(test);
  }
}

GEMCUT_TEST_ON_EACH_DEVICE(Sort);

}  // namespace
}  // namespace gemcut::test
