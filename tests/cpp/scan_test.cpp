// Results of the scan family. Tests named Small* are the ones for compute-sanitizer.

#include "gemcut/scan.h"

#include <map>

#include "fixture.h"

namespace gemcut::test {
namespace {

class Scan : public WithArrays {
 protected:
  static std::vector<std::uint64_t> scanned(DType dtype, std::vector<std::uint64_t> row,
                                            bool is_product, int block) {
    if (!is_float(dtype)) {
      std::uint64_t total = is_product ? 1 : 0;
      for (std::uint64_t& each : row) {
        const std::uint64_t own = static_cast<std::int64_t>(number_in(dtype, each));
        each = total = is_product ? total * own : total + own;
      }
      return row;
    }
    const DType wider = size_of(dtype) == 2 ? DType::float32 : DType::float64;
    const DType kept = device().kind == Device::Kind::cuda ? dtype : wider;
    const double start = is_product ? 1 : 0;
    const auto join = [&](double a, double b) {
      return static_cast<double>(number_in(kept, bits_for(kept, is_product ? a * b : a + b)));
    };
    std::vector<double> own(row.size());
    for (std::size_t i = 0; i < row.size(); ++i)
      own[i] = static_cast<double>(number_in(dtype, row[i]));
    for (std::size_t first = 0; first < own.size(); first += block) {
      own[first] = join(own[first], first > 0 ? own[first - 1] : start);
      for (int half = 1; half < block; half *= 2) {
        for (std::size_t i = first; i < std::min(first + block, own.size()); ++i) {
          if ((i & half) != 0) own[i] = join(own[i], own[i / half * half - 1]);
        }
      }
    }
    for (std::size_t i = 0; i < row.size(); ++i) row[i] = bits_for(dtype, own[i]);
    return row;
  }

  void check_scan(DType dtype, const Sizes& sizes, int dim, int tree_block = 0) {
    const bool is_product = random_() % 3 == 0;
    SCOPED_TRACE(testing::Message()
                 << "dim " << dim << ", block " << tree_block << ", product " << is_product);
    Array input = values_of(dtype, {sizes});
    for (std::int64_t i = 0; is_product && i < input.size(); ++i) {
      input.set(i, is_float(dtype) ? bits_for(dtype, 0.9 + static_cast<double>(up_to(999)) / 5000)
                                   : input.get(i) | 1);
    }
    const bool has_trees =
        device().kind == Device::Kind::cuda && dim + 1 == std::ssize(sizes) && tree_block > 0;
    std::map<std::int64_t, std::vector<std::uint64_t>> rows;
    const auto bits_at = [&](Sizes place) {
      const std::int64_t column = std::exchange(place[dim], 0);
      std::vector<std::uint64_t>& row = rows[number_of(place, sizes)];
      if (row.empty()) {
        for (; place[dim] < sizes[dim]; ++place[dim])
          row.push_back(input.get(number_of(place, sizes)));
        row = scanned(dtype, row, is_product, has_trees ? tree_block : 1);
      }
      return row[column];
    };
    const View from = input.upload(device());
    const DType whole = random_() % 4 == 0 ? DType::int32 : DType::int64;
    check(
        is_float(dtype) ? dtype : whole, {sizes}, bits_at,
        [&](const View& to, const Context& context) {
          (is_product ? cumprod : cumsum)(from, dim, to, {tree_block}, context);
        },
        true);
  }
};

TEST_P(Scan, SmallCasesReachEveryVariant) {
  for (const DType dtype : kConvertible) {
    check_scan(dtype, {5, 1300}, 1, 256);
    check_scan(dtype, {70, 12}, 1, 32);
    check_scan(dtype, {2, 40, 37}, 1);
  }
  EXPECT_TRUE(coverage_.is_complete());
}

TEST_P(Scan, LengthsAroundEachThreshold) {
  for (const std::int64_t size : {2, 8, 128, 256, 1024, 4096}) {
    for (const std::int64_t length : {size - 1, size, size + 1}) {
      for (const int block : {4, 64, 512, 1024}) check_scan(DType::float32, {5, length}, 1, block);
      check_scan(DType::int32, {3, length}, 0);
      check_scan(DType::boolean, {length, 3}, 0);
    }
  }
}

TEST_P(Scan, EachNumberOfFewColumns) {
  for (std::int64_t columns = 2; columns <= 9; ++columns) {
    for (const DType dtype : {DType::float32, DType::float64, DType::bfloat16, DType::int32})
      check_scan(dtype, {700, columns}, 0);
  }
}

TEST_P(Scan, ManySmallSheets) {
  threads_ = 3;
  for (const DType dtype : {DType::float32, DType::bfloat16, DType::int32}) {
    for (const std::int64_t length : {3, 36, 37}) check_scan(dtype, {2001, length, 7}, 1);
  }
}

TEST_P(Scan, LargeInputsAreSharedOut) {
  threads_ = 5;
  check_scan(DType::int64, {300'001}, 0);
  check_scan(DType::uint8, {9001, 33}, 0);
  check_scan(DType::float32, {11, 20'000}, 1, 1024);
  check_scan(DType::bfloat16, {300, 700}, 0);
}

TEST_P(Scan, SeededRandomCases) {
  has_any_strides_ = true;
  for (int turn = 0; turn < 200; ++turn) {
    threads_ = static_cast<int>(up_to(6));
    const Sizes sizes = any_sizes(1, 10'000, random_);
    check_scan(any_of(kConvertible), sizes, static_cast<int>(random_() % sizes.size()),
               turn % 3 == 0 ? 0 : 2 << up_to(9));
  }
}

TEST_P(Scan, BadArgumentsAreRefusedWithNothingWritten) {
  Array input = values_of(DType::float32, {{3, 3}});
  Array output(DType::float32, {3, 3});
  const View from = input.upload(device());
  const View to = output.upload(device());
  EXPECT_TRUE(is_refused([&] { cumsum(from, 2, to); }));
  EXPECT_TRUE(is_refused([&] { cumsum(from, 1, to, {48}); }));
  EXPECT_TRUE(
      is_refused([&] { cumprod({from.data(), DType::int32, {3, 3}, {3, 1}, device()}, 0, to); }));
  EXPECT_TRUE(
      is_refused([&] { cumprod({to.data(), DType::float32, {3, 3}, {1, 3}, device()}, 0, to); }));
  EXPECT_TRUE(output.uploaded_equals(output));
}

GEMCUT_TEST_ON_EACH_DEVICE(Scan);

}  // namespace
}  // namespace gemcut::test
