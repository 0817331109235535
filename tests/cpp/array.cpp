#include "array.h"

#include <algorithm>
#include <cstring>
#include <stdexcept>

#include "gemcut/detail/machine.h"

#if GEMCUT_HAS_CUDA
#include <cuda_runtime_api.h>
#endif

namespace gemcut::test {

void OnEachDevice::SetUp() {
  if (!detail::can_run_on(device())) GTEST_SKIP() << "no GPU";
}

std::shared_ptr<std::byte> allocate([[maybe_unused]] Device device, std::size_t bytes) {
#if GEMCUT_HAS_CUDA
  if (device.kind == Device::Kind::cuda) {
    void* block = nullptr;
    if (cudaMalloc(&block, bytes) != cudaSuccess) throw std::bad_alloc();
    return {static_cast<std::byte*>(block), cudaFree};
  }
#endif
  constexpr std::align_val_t kAlignment{64};
  return {static_cast<std::byte*>(::operator new(bytes, kAlignment)),
          [](std::byte* block) { ::operator delete(block, kAlignment); }};
}

void copy([[maybe_unused]] Device device, void* to, const void* from, std::size_t bytes) {
#if GEMCUT_HAS_CUDA
  if (device.kind == Device::Kind::cuda) {
    const cudaError_t status = cudaMemcpy(to, from, bytes, cudaMemcpyDefault);
    if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
    return;
  }
#endif
  std::memcpy(to, from, bytes);
}

Array::Array(DType dtype, const Sizes& sizes, const Sizes& strides)
    : dtype_(dtype),
      sizes_(sizes),
      strides_(strides.empty() ? View::row_major_strides(sizes_) : Dims(strides)),
      offsets_{0} {
  for (int dim = 0; dim < sizes_.rank(); ++dim) {
    std::vector<std::int64_t> finer;
    finer.reserve(offsets_.size() * sizes_[dim]);
    for (const std::int64_t offset : offsets_) {
      for (std::int64_t i = 0; i < sizes_[dim]; ++i) finer.push_back(offset + i * strides_[dim]);
    }
    offsets_ = std::move(finer);
  }
  std::int64_t extent = 1;
  if (!offsets_.empty()) {
    const auto [lowest, highest] = std::ranges::minmax(offsets_);
    origin_ = -lowest;
    extent = highest - lowest + 1;
  }
  bytes_.assign(extent * size_of(dtype), std::byte{0xA5});
}

std::uint64_t Array::get(std::int64_t index) const {
  std::uint64_t bits = 0;
  std::memcpy(&bits, &bytes_[(origin_ + offsets_[index]) * size_of(dtype_)], size_of(dtype_));
  return bits;
}

void Array::set(std::int64_t index, std::uint64_t bits) {
  std::memcpy(&bytes_[(origin_ + offsets_[index]) * size_of(dtype_)], &bits, size_of(dtype_));
}

View Array::upload(Device device) {
  device_ = device;
  if (!uploaded_) uploaded_ = allocate(device, bytes_.size());
  copy(device, uploaded_.get(), bytes_.data(), bytes_.size());
  return {uploaded_.get() + origin_ * size_of(dtype_), dtype_, sizes_, strides_, device};
}

void Array::download() { copy(device_, bytes_.data(), uploaded_.get(), bytes_.size()); }

testing::AssertionResult Array::uploaded_equals(const Array& expected) const {
  std::vector<std::byte> actual(bytes_.size());
  copy(device_, actual.data(), uploaded_.get(), actual.size());
  if (std::memcmp(actual.data(), expected.bytes_.data(), actual.size()) == 0) {
    return testing::AssertionSuccess();
  }
  const auto first = std::ranges::mismatch(actual, expected.bytes_).in1 - actual.begin();
  return testing::AssertionFailure()
         << "first difference at offset " << first / size_of(dtype_) - origin_;
}

}  // namespace gemcut::test
