// DLPack 1.3's C exchange interface, which nanobind doesn't declare. An array type that offers it,
// as PyTorch's does, is read, and on the host made, with no call into Python.
#pragma once

#include <nanobind/ndarray.h>

#include <cstdint>

namespace gemcut::dlpack {

namespace nb = nanobind;
using Tensor = nb::dlpack::dltensor;

struct Version {
  std::uint32_t major = 1;
  std::uint32_t minor = 0;
};

struct ManagedTensor {
  Version version;
  void* manager = nullptr;
  void (*deleter)(ManagedTensor*) = nullptr;
  std::uint64_t flags = 0;
  Tensor tensor;
};

/// Each function returns zero, or sets a Python exception. None of them synchronises.
struct Exchange {
  Version version;
  const Exchange* older;
  void* allocate;
  void* export_managed;
  int (*adopt)(ManagedTensor* tensor, void** object);
  int (*describe)(void* object, Tensor* tensor);  ///< May be null.
  int (*current_stream)(std::int32_t device_type, std::int32_t device, void** stream);

  /// Null unless the capsule holds a version that we know.
  static const Exchange* in(nb::handle capsule) {
    constexpr const char* kName = "dlpack_exchange_api";
    if (PyCapsule_IsValid(capsule.ptr(), kName) == 0) return nullptr;
    const auto* exchange = static_cast<const Exchange*>(PyCapsule_GetPointer(capsule.ptr(), kName));
    while (exchange != nullptr && exchange->version.major != 1) exchange = exchange->older;
    return exchange != nullptr && exchange->describe != nullptr ? exchange : nullptr;
  }
};

}  // namespace gemcut::dlpack
