#include "sort_case.h"

#include <algorithm>
#include <numeric>

#include "gemcut/sort.h"
#include "kernels.h"

namespace gemcut::test {
namespace {

std::string describe(const SortCase& test) {
  return (testing::Message() << "dtype " << static_cast<int>(test.dtype) << ", sizes "
                             << testing::PrintToString(test.sizes) << ", strides "
                             << testing::PrintToString(test.input_strides) << ", data "
                             << static_cast<int>(test.data) << ", dim " << test.dim
                             << ", descending " << test.descending << ", form "
                             << static_cast<int>(test.form) << ", low bits " << test.low_bits
                             << ", least " << test.least << ", distinct " << test.distinct
                             << ", seed " << test.seed)
      .GetString();
}

/// Calls `place(index of a result, index of its source, the source's position in its row)`.
template <class Place>
void sort_by_reference(const SortCase& test, const Array& keys, const Place& place) {
  const auto rank = static_cast<int>(test.sizes.size());
  const int axis = test.dim < 0 ? test.dim + rank : test.dim;
  const std::int64_t length = rank == 0 ? 1 : test.sizes[axis];
  const std::int64_t inner = std::accumulate(test.sizes.begin() + std::min(axis + 1, rank),
                                             test.sizes.end(), std::int64_t{1}, std::multiplies());
  std::vector<std::pair<long double, std::int64_t>> row(length);
  for (std::int64_t index = 0; index * length < keys.size(); ++index) {
    const std::int64_t first = index / inner * inner * length + index % inner;
    for (std::int64_t i = 0; i < length; ++i) {
      const std::uint64_t bits = keys.get(first + i * inner);
      row[i] = {test.low_bits == 0 ? sort_key_in(test.dtype, bits)
                                   : bits & ~std::uint64_t{0} >> (64 - test.low_bits),
                i};
    }
    std::ranges::stable_sort(row, [&](const auto& a, const auto& b) {
      return test.descending ? b.first < a.first : a.first < b.first;
    });
    for (std::int64_t i = 0; i < length; ++i) {
      place(first + i * inner, first + row[i].second * inner, row[i].second);
    }
  }
}

}  // namespace

Coverage check_sort(const SortCase& test, Device device) {
  SCOPED_TRACE(describe(test));
  const bool by_key = test.form == Form::by_key;
  std::mt19937_64 random(test.seed);
  Array keys(test.dtype, test.sizes, test.input_strides);
  Array payload(test.payload, test.sizes, test.input_strides);
  const std::vector<std::uint64_t> bits = make_values(test.dtype, test.data, keys.size(), random);
  for (std::int64_t i = 0; i < keys.size(); ++i) {
    keys.set(i, test.distinct == 0 ? bits[i] : test.least + bits[i] % test.distinct);
    payload.set(i, random());
  }

  Array values(test.dtype, test.sizes, test.values_strides);
  Array indices(by_key ? test.payload : DType::int64, test.sizes, test.indices_strides);
  Array expected_values = values;
  Array expected_indices = indices;
  sort_by_reference(test, keys, [&](std::int64_t to, std::int64_t from, std::int64_t position) {
    if (test.form != Form::argsort) expected_values.set(to, keys.get(from));
    if (test.form != Form::values_only)
      expected_indices.set(to, by_key ? payload.get(from) : position);
  });

  const View keys_view = keys.upload(device);
  const View payload_view = payload.upload(device);
  const auto run = [&](const Context& context) {
    const View values_view = values.upload(device);
    const View indices_view = indices.upload(device);
    const SortOptions options{.dim = test.dim, .descending = test.descending};
    switch (test.form) {
      case Form::sort:
        return sort(keys_view, values_view, indices_view, options, context);
      case Form::argsort:
        return argsort(keys_view, indices_view, options, context);
      case Form::values_only:
        return sort(keys_view, values_view, options, context);
      case Form::by_key:
        return sort_by_key(
            keys_view, payload_view, values_view, indices_view,
            {.dim = test.dim, .descending = test.descending, .low_bits = test.low_bits}, context);
    }
  };

  auto supported = on_every_kernel(device, test.threads, run, [&] {
    EXPECT_TRUE(values.uploaded_equals(expected_values));
    EXPECT_TRUE(indices.uploaded_equals(expected_indices));
  });
  EXPECT_TRUE(keys.uploaded_equals(keys));
  return supported;
}

}  // namespace gemcut::test
