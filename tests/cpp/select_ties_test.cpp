// The top-k and k-th value that mark tied rows for strict mode, against a count of each answer's
// equals.

#include <algorithm>
#include <numeric>

#include "array.h"
#include "gemcut/detail/ties.h"
#include "kernels.h"
#include "values.h"

namespace gemcut::test {
namespace {

constexpr std::int64_t kRows = 83;

struct TiesCase {
  DType dtype;
  Data data;
  std::int64_t length;
  std::int64_t k;
  bool largest;
  bool is_kth = false;
};

/// Returns how many kernels gave marks.
int check_marks(const TiesCase& test) {
  const auto [dtype, data, length, k, largest, is_kth] = test;
  const std::int64_t answers = is_kth ? 1 : k;
  SCOPED_TRACE(testing::Message() << "dtype " << static_cast<int>(dtype) << ", data "
                                  << static_cast<int>(data) << ", " << k << " of " << length
                                  << ", largest " << largest << ", k-th " << is_kth);
  const bool any_nan_ties = dtype == DType::bfloat16 && !is_kth;
  std::mt19937_64 random(length + k);
  Array input(dtype, {kRows, length});
  Array values(dtype, {kRows, answers});
  Array indices(DType::int64, {kRows, answers});
  Array flags(DType::boolean, {kRows, 1});
  Array expected_indices = indices;
  Array expected_flags = flags;
  std::int64_t tied_rows = 0;
  for (std::int64_t row = 0; row < kRows; ++row) {
    std::vector<std::uint64_t> bits = make_values(dtype, data, length, random);
    std::vector<long double> keys(length);
    std::vector<std::int64_t> order(length);
    const auto find_order = [&] {
      std::ranges::transform(bits, keys.begin(),
                             [&](auto each) { return sort_key_in(test.dtype, each); });
      std::iota(order.begin(), order.end(), 0);
      std::ranges::stable_sort(order, [&](auto a, auto b) {
        return test.largest ? keys[a] > keys[b] : keys[a] < keys[b];
      });
    };
    find_order();
    // Every other row gets a twin of one of the answers, or of an element just behind them.
    if (row % 2 != 0)
      bits[random() % length] = bits[order[std::min(row / 2 % (k + 2), length - 1)]];
    find_order();
    bool is_tied = false;
    for (std::int64_t rank = k - answers; rank < k; ++rank) {
      const long double key = keys[order[rank]];
      is_tied |= std::ranges::count(keys, key) > 1 || (any_nan_ties && key == kNanSortKey);
      expected_indices.set((row + 1) * answers - (k - rank), order[rank]);
    }
    for (std::int64_t i = 0; i < length; ++i) input.set(row * length + i, bits[i]);
    expected_flags.set(row, is_tied ? 1 : 0);
    tied_rows += is_tied ? 1 : 0;
  }

  std::optional<std::int64_t> count;
  int marking_kernels = 0;
  const auto run = [&](const Context& context) {
    const View keys = input.upload({});
    count = test.is_kth
                ? detail::kthvalue_marking_ties(keys, test.k, values.upload({}), indices.upload({}),
                                                1, flags.upload({}), context)
                : detail::topk_marking_ties(keys, test.k, values.upload({}), indices.upload({}),
                                            {.dim = 1, .largest = test.largest}, any_nan_ties,
                                            flags.upload({}), context);
  };
  on_every_kernel({}, 3, run, [&] {
    EXPECT_TRUE(indices.uploaded_equals(count ? expected_indices : indices));
    if (!count) return;
    ++marking_kernels;
    EXPECT_EQ(*count, tied_rows);
    EXPECT_TRUE(flags.uploaded_equals(expected_flags));
  });
  return marking_kernels;
}

TEST(SelectTies, MarkedRowsAreThoseWhereAnAnswerHasAnEqual) {
  for (const DType dtype : {DType::uint8, DType::bfloat16, DType::float32, DType::int64}) {
    for (const Data data : {Data::random_bits, Data::extremes, Data::all_equal, Data::ascending,
                            Data::mostly_lowest}) {
      for (const auto& [length, k] :
           {std::pair{2, 1}, {3, 3}, {8, 2}, {32, 4}, {65, 8}, {300, 32}}) {
        for (const bool largest : {false, true}) {
          EXPECT_GT(check_marks({dtype, data, length, k, largest}), 0);
        }
        EXPECT_EQ(check_marks({dtype, data, length, k, false, true}) > 0, length <= 32);
      }
    }
  }
}

TEST(SelectTies, LongRowsGetNoMarksAndNoAnswers) {
  EXPECT_EQ(check_marks({DType::float32, Data::bell, 2049, 2, true}), 0);
}

}  // namespace
}  // namespace gemcut::test
