#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <type_traits>

#include "gemcut/detail/export.h"
#include "gemcut/dtype.h"
#include "gemcut/error.h"

namespace gemcut {

/// Where memory lives.
struct Device {
  enum class Kind : std::uint8_t { cpu, cuda };

  Kind kind = Kind::cpu;
  int index = 0;

  static constexpr Device cpu() { return {}; }
  static constexpr Device cuda(int index = 0) { return {.kind = Kind::cuda, .index = index}; }

  bool operator==(const Device&) const = default;
};

/// The most dimensions that a view can have.
inline constexpr int kMaxRank = 16;

/// One number per dimension: a view's sizes or its strides.
class Dims {
 public:
  Dims() = default;
  Dims(std::initializer_list<std::int64_t> values) : Dims(std::span(values)) {}
  explicit Dims(std::span<const std::int64_t> values) : rank_(static_cast<int>(values.size())) {
    if (values.size() > values_.size()) {
      throw Error(Error::Kind::invalid_argument, "a view has at most 16 dimensions");
    }
    // The unused numbers stay zero, since `==` compares them too.
    for (std::size_t i = 0; i < values.size(); ++i) values_[i] = values[i];
  }

  [[nodiscard]] int rank() const { return rank_; }
  std::int64_t operator[](int dim) const { return values_[dim]; }
  std::int64_t& operator[](int dim) { return values_[dim]; }

  bool operator==(const Dims&) const = default;

 private:
  std::array<std::int64_t, kMaxRank> values_{};
  int rank_ = 0;
};

/// An array in someone else's memory. A view made from a pointer to const can't be an output.
class GEMCUT_API View {
 public:
  /// Any array. Strides count elements, and may be zero or negative.
  View(void* data, DType dtype, const Dims& sizes, const Dims& strides, Device device = {});
  View(const void* data, DType dtype, const Dims& sizes, const Dims& strides, Device device = {})
      : View(const_cast<void*>(data), dtype, sizes, strides, device) {
    writable_ = false;
  }

  /// A row-major array of a built-in type.
  template <class T>
    requires std::is_arithmetic_v<T>
  View(T* data, const Dims& sizes, Device device = {})
      : View(data, dtype_of<T>(), sizes, row_major_strides(sizes), device) {}

  static Dims row_major_strides(const Dims& sizes);

  [[nodiscard]] void* data() const { return data_; }
  [[nodiscard]] DType dtype() const { return dtype_; }
  [[nodiscard]] Device device() const { return device_; }
  [[nodiscard]] int rank() const { return sizes_.rank(); }
  [[nodiscard]] const Dims& sizes() const { return sizes_; }
  [[nodiscard]] const Dims& strides() const { return strides_; }
  [[nodiscard]] std::int64_t element_count() const { return element_count_; }
  [[nodiscard]] bool writable() const { return writable_; }

 private:
  void* data_;
  Dims sizes_;
  Dims strides_;
  std::int64_t element_count_ = 1;
  Device device_;
  DType dtype_;
  bool writable_ = true;
};

}  // namespace gemcut
