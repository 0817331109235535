// The histograms that sharded quantiles add up. Tests named Small* are for compute-sanitizer.

#include "gemcut/detail/key_histogram.h"

#include <algorithm>

#include "array.h"
#include "kernels.h"
#include "values.h"

namespace gemcut::test {
namespace {

std::int64_t key_of(DType dtype, std::uint64_t bits) {
  const int sign = 8 * size_of(dtype) - 1;
  const auto magnitude = static_cast<std::int64_t>(bits & ((std::uint64_t{1} << sign) - 1));
  return (bits >> sign & 1) != 0 ? -magnitude : magnitude;
}

class KeyHistogram : public OnEachDevice {
 protected:
  /// The windows lie around some of each row's own keys.
  static void check(DType dtype, std::int64_t rows, std::int64_t length, std::int64_t windows,
                    int bin_bits, int shift) {
    SCOPED_TRACE(testing::Message()
                 << "dtype " << static_cast<int>(dtype) << ", length " << length);
    std::mt19937_64 random(length);
    const std::vector<std::uint64_t> bits = make_values(dtype, Data::bell, rows * length, random);
    const std::int64_t bins = std::int64_t{1} << bin_bits;
    Array input(dtype, {rows, length});
    Array starts(DType::int64, {rows, windows});
    Array counts(DType::int64, {rows, windows, bins});
    for (std::int64_t i = 0; i < counts.size(); ++i) counts.set(i, 0);
    Array expected = counts;
    for (std::int64_t row = 0; row < rows; ++row) {
      const auto start_for = [&](std::int64_t i) {
        return key_of(dtype, bits[row * length + i]) & -(bins << shift);
      };
      std::vector<std::int64_t> own(windows);
      for (std::int64_t i = 0; i < windows; ++i) own[i] = start_for(i % length);
      std::ranges::sort(own);
      for (std::int64_t i = 0; i < windows; ++i) starts.set(row * windows + i, own[i]);
      for (std::int64_t i = 0; i < length; ++i) {
        input.set(row * length + i, bits[row * length + i]);
        const std::int64_t window = std::ranges::find(own, start_for(i)) - own.begin();
        if (window == windows) continue;
        const std::int64_t bin = (key_of(dtype, bits[row * length + i]) - own[window]) >> shift;
        const std::int64_t slot = (row * windows + window) * bins + bin;
        expected.set(slot, expected.get(slot) + 1);
      }
    }
    const View input_view = input.upload(device());
    const View starts_view = starts.upload(device());
    on_every_kernel(
        device(), 3,
        [&](const Context& context) {
          detail::count_keys(input_view, starts_view, shift, counts.upload(device()), context);
        },
        [&] { EXPECT_TRUE(counts.uploaded_equals(expected)); });
  }
};

TEST_P(KeyHistogram, SmallRowsOfEachDType) {
  for (const DType dtype : {DType::float16, DType::bfloat16, DType::float32, DType::float64}) {
    const int bits = 8 * size_of(dtype);
    check(dtype, 3, 1, 1, 4, 0);
    check(dtype, 2, 1000, 5, 4, bits - 12);
    check(dtype, 1, 9000, 40, 8, bits - 14);
  }
}

TEST_P(KeyHistogram, RowsThatThreadsShare) { check(DType::float32, 1, 300'001, 2, 11, 10); }

GEMCUT_TEST_ON_EACH_DEVICE(KeyHistogram);

}  // namespace
}  // namespace gemcut::test
