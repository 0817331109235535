// An argument or a result: its Python object, and where its elements are.
#pragma once

#include <array>
#include <bit>
#include <optional>
#include <string>

#include "errors.h"
#include "gemcut/view.h"
#include "library.h"

namespace gemcut::dlpack {

using Memory = nb::ndarray<nb::ro>;

inline constexpr nb::dlpack::dtype kIndexType = nb::dtype<std::int64_t>();

inline std::optional<DType> dtype_for(nb::dlpack::dtype type) {
  using enum DType;
  using Code = nb::dlpack::dtype_code;
  const auto pick = [&](const std::array<std::optional<DType>, 4>& by_width) {
    const bool has_width =
        type.lanes == 1 && std::has_single_bit(type.bits) && type.bits >= 8 && type.bits <= 64;
    return has_width ? by_width.at(std::countr_zero(type.bits) - 3) : std::nullopt;
  };
  switch (static_cast<Code>(type.code)) {
    case Code::Int:
      return pick({int8, int16, int32, int64});
    case Code::UInt:
      return pick({uint8, uint16, uint32, uint64});
    case Code::Float:
      return pick({std::nullopt, float16, float32, float64});
    case Code::Bfloat:
      return pick({std::nullopt, bfloat16});
    case Code::Bool:
      return pick({boolean});
    default:
      return std::nullopt;
  }
}

inline std::string name_of(Device device) {
  return device.kind == Device::Kind::cpu ? "the CPU" : "GPU " + std::to_string(device.index);
}

inline Dims inserted(const Dims& dims, int axis, std::int64_t value) {
  std::array<std::int64_t, kMaxRank + 1> values{};
  for (int dim = 0; dim < dims.rank(); ++dim) values.at(dim < axis ? dim : dim + 1) = dims[dim];
  values.at(axis) = value;
  return Dims(std::span(values).first(dims.rank() + 1));
}

/// A bit for each dimension.
using Axes = std::uint32_t;

inline Dims without(const Dims& dims, Axes axes) {
  std::array<std::int64_t, kMaxRank> values{};
  std::size_t count = 0;
  for (int dim = 0; dim < dims.rank(); ++dim) {
    if ((axes >> dim & 1) == 0) values.at(count++) = dims[dim];
  }
  return Dims(std::span(values).first(count));
}

/// The sizes with 1 along `axes`.
inline Dims reduced(Dims sizes, Axes axes) {
  for (int dim = 0; dim < sizes.rank(); ++dim) sizes[dim] = (axes >> dim & 1) != 0 ? 1 : sizes[dim];
  return sizes;
}

struct Array {
  std::string_view op;
  std::string_view name;
  Library* library = nullptr;
  nb::object object;
  Memory memory;  ///< Keeps what `__dlpack__` gave, if it was called.

  void* data = nullptr;
  nb::dlpack::dtype type;
  nb::dlpack::device place;
  Dims sizes;
  Dims strides;

  [[nodiscard]] int rank() const { return sizes.rank(); }
  [[nodiscard]] Axes all_axes() const { return (Axes{1} << rank()) - 1; }

  [[nodiscard]] Device device() const { return device_at(place); }

  [[nodiscard]] Device device_at(nb::dlpack::device where) const {
    switch (where.device_type) {
      case nb::device::cpu::value:
      case nb::device::cuda_host::value:
        return Device::cpu();
      case nb::device::cuda::value:
      case nb::device::cuda_managed::value:
        return Device::cuda(where.device_id);
      default:
        refuse(PyExc_ValueError, "is on DLPack device type " + std::to_string(where.device_type) +
                                     ", not on the CPU or a CUDA GPU");
    }
  }

  [[nodiscard]] DType dtype() const {
    const std::optional<DType> dtype = dtype_for(type);
    if (!dtype) refuse_dtype("which has no order here");
    return *dtype;
  }

  [[nodiscard]] View view() const { return {data, dtype(), sizes, strides, device()}; }

  /// A result's elements, which are in row-major order, under other sizes.
  [[nodiscard]] View view_as(const Dims& other) const {
    return {data, dtype(), other, View::row_major_strides(other), device()};
  }

  /// For what only moves elements: integers of their width, or two in a new first dimension.
  [[nodiscard]] View bits() const {
    const bool is_wide = type.bits == 128;
    const std::optional<DType> dtype =
        dtype_for({.code = static_cast<std::uint8_t>(nb::dlpack::dtype_code::UInt),
                   .bits = is_wide ? std::uint8_t{64} : type.bits,
                   .lanes = type.lanes});
    if (!dtype) refuse_dtype("whose elements are no whole bytes");
    if (!is_wide) return {data, *dtype, sizes, strides, device()};
    Dims doubled = strides;
    for (int dim = 0; dim < rank(); ++dim) doubled[dim] *= 2;
    return {data, *dtype, inserted(sizes, 0, 2), inserted(doubled, 0, 1), device()};
  }

  /// A 0-dim array acts as one element.
  [[nodiscard]] int checked_axis(std::int64_t axis) const {
    const int count = std::max(rank(), 1);
    if (axis < -count || axis >= count) {
      refuse(axis_error, "has " + std::to_string(rank()) + " dimensions, so axis " +
                             std::to_string(axis) + " is out of range");
    }
    return static_cast<int>(axis < 0 ? axis + count : axis);
  }

  [[noreturn]] void refuse(nb::handle error, const std::string& complaint) const {
    fail(error, op, std::string(name) + " " + complaint);
  }

  [[noreturn]] void refuse_dtype(const std::string& reason) const {
    refuse(
        PyExc_TypeError,
        "has dtype " + text_of(nb::getattr(object, "dtype", nb::str("unknown"))) + ", " + reason);
  }
};

}  // namespace gemcut::dlpack
