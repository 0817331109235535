// Neighbouring elements that move as one.
#pragma once

#include <cstdint>
#include <cstring>

#include "core/portable.h"

namespace gemcut::cuda {

/// The widest access that a thread can make.
inline constexpr int kPackBytes = 16;

template <class T>
inline constexpr int kPackSize = kPackBytes / sizeof(T);

template <class To, class From>
__device__ __forceinline__ To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(static_cast<void*>(&to), &from, sizeof(To));
  return to;
}

/// Held as words, or the compiler would give each narrow element a register of its own.
template <class T>
struct alignas(kPackBytes) Pack {
  std::uint32_t words[kPackBytes / 4];

  __device__ static Pack load(const T* aligned) {
    return bit_cast<Pack>(__ldg(reinterpret_cast<const uint4*>(aligned)));
  }
  __device__ void store(T* aligned) const {
    *reinterpret_cast<uint4*>(aligned) = bit_cast<uint4>(*this);
  }

  __device__ T operator[](int index) const {
    if constexpr (sizeof(T) < 4) {
      return static_cast<T>(words[index * sizeof(T) / 4] >> (index * sizeof(T) % 4 * 8));
    } else {
      T element;
      memcpy(&element, &words[index * sizeof(T) / 4], sizeof(T));
      return element;
    }
  }

  /// Sets an element that is still zero. `T` is unsigned.
  __device__ void insert(int index, T element) {
    if constexpr (sizeof(T) < 4) {
      words[index * sizeof(T) / 4] |= std::uint32_t{element} << (index * sizeof(T) % 4 * 8);
    } else {
      memcpy(&words[index * sizeof(T) / 4], &element, sizeof(T));
    }
  }
};

GEMCUT_PORTABLE int bytes_past_pack(const void* address) {
  return static_cast<int>(reinterpret_cast<std::uintptr_t>(address) % kPackBytes);
}

/// How many of a run's `length` elements come before its first aligned pack.
template <class T>
__device__ __forceinline__ int elements_before_pack(const T* run, int length) {
  return min(length, (kPackBytes - bytes_past_pack(run)) % kPackBytes / int{sizeof(T)});
}

}  // namespace gemcut::cuda
