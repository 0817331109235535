#include "gemcut/view.h"

#include "core/checks.h"

namespace gemcut {
namespace {

// Keeps every offset in bytes, and every product of a count and a width, far inside int64.
constexpr std::int64_t kMaxElements = std::int64_t{1} << 56;

bool product_fits(std::int64_t left, std::int64_t right) {
  std::int64_t product = 0;
  return !__builtin_mul_overflow(left, right, &product) && -kMaxElements <= product &&
         product <= kMaxElements;
}

}  // namespace

View::View(void* data, DType dtype, const Dims& sizes, const Dims& strides, Device device)
    : data_(data), sizes_(sizes), strides_(strides), device_(device), dtype_(dtype) {
  require(dtype <= DType::float64, "View", "unknown dtype");
  require(sizes.rank() == strides.rank(), "View", "sizes and strides differ in number");
  for (int dim = 0; dim < rank(); ++dim) {
    require(sizes[dim] >= 0, "View", "a size is negative");
    if (sizes[dim] == 0) element_count_ = 0;
  }
  if (element_count_ == 0) return;
  for (int dim = 0; dim < rank(); ++dim) {
    require(product_fits(element_count_, sizes[dim]) && product_fits(sizes[dim] - 1, strides[dim]),
            "View", "it spans more than 2^56 elements");
    element_count_ *= sizes[dim];
  }
  require(data != nullptr, "View", "data is null");
  require(reinterpret_cast<std::uintptr_t>(data) % size_of(dtype) == 0, "View",
          "data is not aligned to the size of an element");
}

Dims View::row_major_strides(const Dims& sizes) {
  Dims strides = sizes;
  std::uint64_t stride = 1;  // May wrap, for sizes that the constructor refuses.
  for (int dim = sizes.rank() - 1; dim >= 0; --dim) {
    strides[dim] = static_cast<std::int64_t>(stride);
    stride *= static_cast<std::uint64_t>(sizes[dim]);
  }
  return strides;
}

}  // namespace gemcut
