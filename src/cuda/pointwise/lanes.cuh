// One thread's elements of one operand, on their way from memory to lanes and back. Dtypes and
// layouts are chosen at run time, by branches that a whole grid takes alike and that serve many
// elements each.
#pragma once

#include "cuda/intrinsics.cuh"
#include "cuda/numbers.cuh"
#include "cuda/pack.cuh"
#include "cuda/pointwise/places.cuh"
#include "problems/pointwise.h"

namespace gemcut::cuda {

inline constexpr int kMapThreads = 256;
/// A thread has this many groups of neighbouring elements.
inline constexpr int kGroups = 4;

enum class Access : std::uint8_t {
  constant,
  packed,  ///< A group is contiguous and aligned.
  linear,  ///< A group lies in one line.
  any,
};

struct MapOperand {
  void* data;
  std::uint64_t bits;
  Places places;
  DType dtype;
  std::uint8_t width;
  Access access;
};

/// Element `i` of group `group` has the number `first + group * kMapThreads * size + i * spacing`.
struct Numbering {
  int first;
  int spacing;
  int count;
};

template <class T>
class Lanes {
  using Bits = std::conditional_t<sizeof(T) == 8, std::uint64_t, std::uint32_t>;

 public:
  static constexpr int kSize = kPackSize<T>;
  static constexpr int kCount = kGroups * kSize;

  __device__ T operator[](int i) const { return bit_cast<T>(bits_[i]); }
  __device__ void set(int i, T number) { bits_[i] = bit_cast<Bits>(number); }

  /// Waits for nothing, so that the next operand's loads can follow at once.
  __device__ __forceinline__ void load(const MapOperand& operand, Access access,
                                       const Numbering& numbering) {
    if (access == Access::constant)
      return each([&](int i) { bits_[i] = static_cast<Bits>(operand.bits); });
    if (access == Access::packed && operand.width <= sizeof(T)) {
      int firsts[kGroups];
      find_firsts(operand, numbering, firsts);
      return with_width(operand.width, [&]<class Own>(Own) {
        if constexpr (sizeof(Own) <= sizeof(T)) {
          each<kSize>([&](int first) {
            const auto group = *reinterpret_cast<const Group<Own>*>(
                static_cast<const Own*>(operand.data) + firsts[first / kSize]);
#pragma unroll
            for (int i = 0; i < Group<Own>::kCount; ++i) bits_[first + i] = group.of[i];
          });
        }
      });
    }
    int places[kCount];
    find(operand, access, numbering, places);
    with_width(operand.width, [&]<class Own>(Own) {
      const auto* const data = static_cast<const Own*>(operand.data);
      each([&](int i) {
        if constexpr (sizeof(Own) > sizeof(T)) {
          set(i, static_cast<T>(static_cast<std::int64_t>(data[places[i]])));
        } else {
          bits_[i] = data[places[i]];
        }
      });
    });
  }

  /// With shifts, since a copy of part of a lane makes the compiler keep all lanes in pieces.
  __device__ __forceinline__ void widen(const MapOperand& operand, Access access) {
    if (access == Access::constant || operand.width > sizeof(T)) return;
    if (access == Access::packed) {
      with_width(operand.width, [&]<class Own>(Own) {
        if constexpr (sizeof(Own) < sizeof(T)) {
          constexpr int kInWord = sizeof(T) / sizeof(Own);
          each([&](int back) {
            const int i = kCount - 1 - back;
            const Bits word = bits_[i - i % kSize + i % kSize / kInWord];
            bits_[i] = static_cast<Own>(word >> (i % kSize % kInWord * 8 * sizeof(Own)));
          });
        }
      });
    }
    with_element(operand.dtype, [&]<class Own>(Own) {
      if constexpr (sizeof(Own) <= sizeof(T) && !std::is_same_v<Own, T> &&
                    (std::is_integral_v<Own> || std::is_floating_point_v<T>)) {
        each([&](int i) {
          if constexpr (std::is_same_v<Own, bool>) {
            set(i, bits_[i] != 0 ? 1 : 0);
          } else {
            const auto own = bit_cast<Own>(static_cast<Word<sizeof(Own)>>(bits_[i]));
            set(i, static_cast<T>(static_cast<SumOf<Own>>(own)));
          }
        });
      }
    });
  }

  __device__ __forceinline__ void store(const MapOperand& operand, Access access,
                                        const Numbering& numbering) const {
    const auto narrowed = [&]<class Own>(Own, int i) {
      return static_cast<Own>(converted<SumOf<Own>>((*this)[i]));
    };
    if (access == Access::packed) {
      int firsts[kGroups];
      find_firsts(operand, numbering, firsts);
      return with_element(operand.dtype, [&]<class Own>(Own) {
        each<kSize>([&](int first) {
          Own own[kSize];
#pragma unroll
          for (int i = 0; i < kSize; ++i) own[i] = narrowed(Own{}, first + i);
          Group<Own> group;
          memcpy(&group, own, sizeof(group));
          *reinterpret_cast<Group<Own>*>(static_cast<Own*>(operand.data) + firsts[first / kSize]) =
              group;
        });
      });
    }
    int places[kCount];
    find(operand, access, numbering, places);
    with_element(operand.dtype, [&]<class Own>(Own) {
      each([&](int i) {
        if (number_of(numbering, i) < numbering.count)
          static_cast<Own*>(operand.data)[places[i]] = narrowed(Own{}, i);
      });
    });
  }

  template <int Step = 1, class Visit>
  __device__ __forceinline__ static void each(const Visit& visit) {
#pragma unroll
    for (int i = 0; i < kCount; i += Step) visit(i);
  }

 private:
  template <int Bytes>
  using Word = std::conditional_t<
      Bytes == 1, std::uint8_t,
      std::conditional_t<Bytes == 2, std::uint16_t,
                         std::conditional_t<Bytes == 4, std::uint32_t, std::uint64_t>>>;
  template <int Bytes>
  struct alignas(Bytes < kPackBytes ? Bytes : kPackBytes) Words {
    static constexpr int kCount = (Bytes + sizeof(T) - 1) / sizeof(T);
    Word<Bytes / kCount> of[kCount];
  };
  template <class Own>
  using Group = Words<kSize * sizeof(Own)>;

  template <class Use>
  __device__ __forceinline__ static void with_element(DType dtype, const Use& use) {
    switch (dtype) {
      case DType::boolean:
        return use(bool{});
      case DType::int8:
        return use(std::int8_t{});
      case DType::uint8:
        return use(std::uint8_t{});
      case DType::int16:
        return use(std::int16_t{});
      case DType::int32:
        return use(std::int32_t{});
      case DType::int64:
        return use(std::int64_t{});
      case DType::float16:
        return use(__half{});
      case DType::bfloat16:
        return use(__nv_bfloat16{});
      case DType::float32:
        return use(float{});
      default:
        return use(double{});
    }
  }

  __device__ static int number_of(const Numbering& numbering, int i) {
    return numbering.first + i / kSize * (kMapThreads * kSize) + i % kSize * numbering.spacing;
  }

  __device__ __forceinline__ static void find_firsts(const MapOperand& operand,
                                                     const Numbering& numbering,
                                                     int (&firsts)[kGroups]) {
    each<kSize>([&](int i) { firsts[i / kSize] = number_of(numbering, i); });
    operand.places.find(firsts);
  }

  __device__ __forceinline__ static void find(const MapOperand& operand, Access access,
                                              const Numbering& numbering, int (&places)[kCount]) {
    if (access == Access::any) {
      // By halves, which take fewer registers.
      each<kCount / 2>([&](int first) {
        int half[kCount / 2];
#pragma unroll
        for (int i = 0; i < kCount / 2; ++i)
          half[i] = min(number_of(numbering, first + i), numbering.count - 1);
        operand.places.find(half);
#pragma unroll
        for (int i = 0; i < kCount / 2; ++i) places[first + i] = half[i];
      });
      return;
    }
    int firsts[kGroups];
    find_firsts(operand, numbering, firsts);
    each([&](int i) { places[i] = firsts[i / kSize] + i % kSize * operand.places.step(); });
  }

  Bits bits_[kCount];
};

}  // namespace gemcut::cuda
