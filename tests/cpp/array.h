// Strided arrays for tests, on the host or a GPU, whose every byte can be compared.
#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <memory>
#include <vector>

#include "gemcut/view.h"

namespace gemcut::test {

using Sizes = std::vector<std::int64_t>;

/// Runs a test on the CPU and, where there is one, on a GPU.
class OnEachDevice : public testing::TestWithParam<Device::Kind> {
 protected:
  void SetUp() override;
  static Device device() { return {.kind = GetParam()}; }
};

#define GEMCUT_TEST_ON_EACH_DEVICE(Suite)                                                     \
  INSTANTIATE_TEST_SUITE_P(On, Suite, testing::Values(Device::Kind::cpu, Device::Kind::cuda), \
                           [](const auto& test) { return test.index == 0 ? "cpu" : "cuda"; })

/// Memory on a device, freed with its last owner.
std::shared_ptr<std::byte> allocate(Device device, std::size_t bytes);
/// Copies to or from `device`, once its queued work has ended.
void copy(Device device, void* to, const void* from, std::size_t bytes);

class Array {
 public:
  /// Row-major if there are no `strides`. Every byte starts out as a pattern, the gaps too.
  Array(DType dtype, const Sizes& sizes, const Sizes& strides = {});

  [[nodiscard]] std::int64_t size() const { return std::ssize(offsets_); }
  /// The bits of an element, counted in row-major order.
  [[nodiscard]] std::uint64_t get(std::int64_t index) const;
  void set(std::int64_t index, std::uint64_t bits);

  /// Copies the array to memory on the device, which must be the same each time.
  View upload(Device device);
  /// Takes on what that memory now holds.
  void download();
  /// Whether all of that memory is now what `expected` holds.
  [[nodiscard]] testing::AssertionResult uploaded_equals(const Array& expected) const;

 private:
  DType dtype_;
  Dims sizes_;
  Dims strides_;
  std::int64_t origin_ = 0;
  std::vector<std::int64_t> offsets_;
  std::vector<std::byte> bytes_;
  Device device_;
  std::shared_ptr<std::byte> uploaded_;
};

}  // namespace gemcut::test
