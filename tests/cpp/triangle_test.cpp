// Results of the triangle family. Tests named Small* are the ones for compute-sanitizer.

#include "gemcut/triangle.h"

#include <limits>

#include "kernels.h"
#include "layouts.h"

namespace gemcut::test {
namespace {

constexpr std::array kOneDTypePerWidth{DType::uint8, DType::float16, DType::float32, DType::int64};

struct Case {
  DType dtype = DType::float32;
  Sizes sizes;
  std::int64_t diagonal = 0;
  Sizes input_strides;
  Sizes output_strides;  ///< And those of the array that is changed in place.
  int threads = 3;
};

class Triangle : public OnEachDevice {
 protected:
  /// Both triangles, copied and in place.
  void check(const Case& test) {
    if (HasFailure()) return;
    SCOPED_TRACE(testing::Message()
                 << "dtype " << static_cast<int>(test.dtype) << ", sizes "
                 << testing::PrintToString(test.sizes) << ", diagonal " << test.diagonal
                 << ", strides " << testing::PrintToString(test.input_strides) << " to "
                 << testing::PrintToString(test.output_strides));
    Array input(test.dtype, test.sizes, test.input_strides);
    Array output(test.dtype, test.sizes, test.output_strides);
    Array in_place = output;
    for (std::int64_t i = 0; i < input.size(); ++i) input.set(i, random_() | 1);
    for (std::int64_t i = 0; i < input.size(); ++i) in_place.set(i, input.get(i));
    const View source = input.upload(device());

    const std::int64_t columns = test.sizes.back();
    const std::int64_t rows = test.sizes[test.sizes.size() - 2];
    for (const auto keep : {triu, tril}) {
      Array expected = in_place;
      for (std::int64_t i = 0; i < input.size(); ++i) {
        const std::int64_t own = i % columns - i / columns % rows;
        if (keep == triu ? own < test.diagonal : own > test.diagonal) expected.set(i, 0);
      }
      for (Array* const target : {&output, &in_place}) {
        const auto run = [&](const Context& context) {
          const View to = target->upload(device());
          keep(target == &in_place ? to : source, to, {.diagonal = test.diagonal}, context);
        };
        reached_.merge(on_every_kernel(device(), test.threads, run,
                                       [&] { EXPECT_TRUE(target->uploaded_equals(expected)); }));
      }
    }
    EXPECT_TRUE(input.uploaded_equals(input));
  }

  std::mt19937_64 random_{1};
  Coverage reached_;
};

TEST_P(Triangle, SmallCasesReachEveryVariant) {
  for (const DType dtype : kOneDTypePerWidth) {
    check({.dtype = dtype, .sizes = {7, 3, 3}});
    check({.dtype = dtype, .sizes = {67, 71}, .diagonal = -3});
    check({.dtype = dtype, .sizes = {67, 71}, .diagonal = 5, .input_strides = {1, 67}});
  }
  EXPECT_TRUE(reached_.is_complete());
}

TEST_P(Triangle, EveryDiagonalInsideAndFarOutside) {
  constexpr std::int64_t kMost = std::numeric_limits<std::int64_t>::max();
  Sizes diagonals{kMost, -kMost - 1, kMost / 2, 1LL << 31, (1LL << 32) + 1, -(1LL << 32)};
  for (std::int64_t diagonal = -21; diagonal <= 35; ++diagonal) diagonals.push_back(diagonal);
  for (const std::int64_t diagonal : diagonals) {
    for (const DType dtype : kOneDTypePerWidth) {
      check({.dtype = dtype, .sizes = {2, 19, 33}, .diagonal = diagonal});
    }
  }
}

TEST_P(Triangle, EveryShortLine) {
  for (std::int64_t columns = 0; columns <= 66; ++columns) {
    for (const DType dtype : kOneDTypePerWidth) {
      for (const std::int64_t rows : {1, 3, 65}) {
        check({.dtype = dtype, .sizes = {3, rows, columns}, .diagonal = columns % 3 - 1});
      }
    }
  }
}

TEST_P(Triangle, EveryPairOfLayouts) {
  const Sizes transposed{8 * 48 * 80, 48 * 80, 1, 48};
  const Sizes channels_last{8 * 48 * 80, 1, 80 * 8, 8};
  const Sizes padded{50'000, 4800, 96, 1};
  const Sizes gapped{70'001, 8001, 163, 2};
  const Sizes backwards{-8 * 48 * 80, 48 * 80, -80, -1};
  const Sizes expanded{0, 80, 0, 1};
  for (const DType dtype : {DType::uint8, DType::float32}) {
    for (const Sizes& from :
         {Sizes{}, transposed, channels_last, padded, gapped, backwards, expanded}) {
      for (const Sizes& to : {Sizes{}, transposed, channels_last, padded, gapped}) {
        check({.dtype = dtype,
               .sizes = {2, 8, 48, 80},
               .diagonal = 7,
               .input_strides = from,
               .output_strides = to});
      }
    }
  }
}

TEST_P(Triangle, SmallPairsOfWordsMoveAsOne) {
  const Sizes pairs{1, 2 * 70, 2};
  for (const Sizes& from : {pairs, Sizes{1, 2, 2 * 45}, Sizes{1, 2 * 70 + 1, 2}}) {
    check({.dtype = DType::uint64,
           .sizes = {2, 45, 70},
           .input_strides = from,
           .output_strides = pairs});
  }
  check({.dtype = DType::uint64,
         .sizes = {2, 1, 1},
         .diagonal = 1,
         .input_strides = pairs,
         .output_strides = pairs});
}

TEST_P(Triangle, LargeInputsAreSharedOut) {
  check({.sizes = {2, 300'001}, .diagonal = 170'000, .threads = 5});
  check({.dtype = DType::uint8, .sizes = {300'001, 2}, .diagonal = -170'000});
  check({.dtype = DType::float16, .sizes = {701, 900}, .input_strides = {1, 701}});
  for (const std::int64_t columns : {16'384, 16'385, 40'000}) {
    check({.sizes = {9, columns}, .diagonal = columns - 8000, .input_strides = {1, 9}});
  }
}

TEST_P(Triangle, SeededRandomCases) {
  for (int turn = 0; turn < 300; ++turn) {
    Case test{.dtype = kOneDTypePerWidth.at(random_() % kOneDTypePerWidth.size()),
              .sizes = any_sizes(2, 50'000, random_),
              .threads = static_cast<int>(1 + random_() % 6)};
    const std::int64_t rows = test.sizes[test.sizes.size() - 2];
    test.diagonal = std::uniform_int_distribution(-rows, test.sizes.back())(random_);
    test.input_strides = any_strides(test.sizes, true, random_);
    test.output_strides = any_strides(test.sizes, false, random_);
    check(test);
  }
}

TEST_P(Triangle, BadArgumentsAreRefusedWithNothingWritten) {
  Array input(DType::float32, {3, 3});
  Array output(DType::float32, {3, 3});
  const View from = input.upload(device());
  const View to = output.upload(device());
  const auto laid_out = [&](const View& view, const Dims& sizes, const Dims& strides) {
    return View(view.data(), view.dtype(), sizes, strides, device());
  };
  const View expanded = laid_out(to, {3, 3}, {0, 1});
  EXPECT_TRUE(is_refused([&] { triu(laid_out(from, {9}, {1}), laid_out(to, {9}, {1})); }));
  EXPECT_TRUE(is_refused([&] { triu(from, laid_out(to, {3, 2}, {2, 1})); }));
  EXPECT_TRUE(
      is_refused([&] { tril(from, View(to.data(), DType::int32, {3, 3}, {3, 1}, device())); }));
  EXPECT_TRUE(is_refused([&] { tril(to, laid_out(to, {3, 3}, {1, 3})); }));
  EXPECT_TRUE(is_refused([&] { triu(expanded, expanded); }));
  EXPECT_TRUE(output.uploaded_equals(output));
}

GEMCUT_TEST_ON_EACH_DEVICE(Triangle);

}  // namespace
}  // namespace gemcut::test
