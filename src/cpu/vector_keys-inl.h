// KeyCodec::encode, a vector at a time. Compiled once per Highway target, hence the odd guard.
#if defined(GEMCUT_CPU_VECTOR_KEYS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GEMCUT_CPU_VECTOR_KEYS_INL_H
#undef GEMCUT_CPU_VECTOR_KEYS_INL_H
#else
#define GEMCUT_CPU_VECTOR_KEYS_INL_H
#endif

#include <hwy/highway.h>

#include "core/key_codec.h"

HWY_BEFORE_NAMESPACE();
namespace gemcut::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// With `MayBeFloat` off it takes a third of the instructions, but serves integer codecs alone.
template <class Bits, bool MayBeFloat = true>
class VectorKeys {
 public:
  using Key = KeyOf<Bits>;
  using Tag = hn::CappedTag<Key, 16>;
  using Vector = hn::Vec<Tag>;
  static constexpr Tag kTag{};

  explicit VectorKeys(const KeyCodec& codec)
      : magnitude_mask_(broadcast(codec.magnitude_mask)),
        negative_mask_(broadcast(codec.negative_mask)),
        max_magnitude_(broadcast(codec.max_magnitude)),
        nan_key_(broadcast(codec.nan_key)),
        flip_(broadcast(codec.flip)) {}

  static HWY_INLINE std::size_t lanes() { return hn::Lanes(kTag); }

  HWY_INLINE Vector load(const Bits* elements) const {
    return encode(hn::LoadU(kElementTag, reinterpret_cast<const Element*>(elements)));
  }

  /// Lanes from `count` on all get one key.
  HWY_INLINE Vector load_up_to(const Bits* elements, std::size_t count) const {
    if (count >= lanes()) return load(elements);
    return encode(hn::LoadN(kElementTag, reinterpret_cast<const Element*>(elements), count));
  }

  /// Bit i stands for lane i.
  static HWY_INLINE std::uint64_t bits_of(hn::Mask<Tag> mask) {
#if HWY_MAJOR == 1 && HWY_MINOR < 3
    std::uint64_t bits = 0;
    hn::StoreMaskBits(kTag, mask, reinterpret_cast<std::uint8_t*>(&bits));
    return bits;
#else
    return hn::BitsFromMask(kTag, mask);
#endif
  }

  static HWY_INLINE Vector minus_one_if_above(Vector first, Vector second) {
    return hn::VecFromMask(kTag, hn::Gt(first, second));
  }

  static HWY_INLINE auto low_32_bits(Vector keys) {
    if constexpr (sizeof(Key) == 4) {
      return keys;
    } else {
      const auto low = hn::TruncateTo(hn::Rebind<std::uint32_t, Tag>(),
                                      hn::BitCast(hn::RebindToUnsigned<Tag>(), keys));
      return hn::BitCast(hn::Rebind<std::int32_t, Tag>(), low);
    }
  }

 private:
  using Element = std::make_signed_t<Bits>;
  static constexpr hn::Rebind<Element, Tag> kElementTag{};

  static HWY_INLINE Vector broadcast(std::int64_t mask) {
    return hn::Set(kTag, static_cast<Key>(mask));
  }

  template <class Elements>
  HWY_INLINE Vector encode(Elements elements) const {
    Vector extended;
    if constexpr (sizeof(Bits) < sizeof(Key)) {
      extended = hn::PromoteTo(kTag, elements);
    } else {
      extended = elements;
    }
    const Vector magnitude = hn::And(extended, magnitude_mask_);
    if constexpr (!MayBeFloat) return hn::Xor(magnitude, flip_);
    const Vector sign = hn::BroadcastSignBit(hn::And(extended, negative_mask_));
    const Vector number = hn::Sub(hn::Xor(magnitude, sign), sign);
    return hn::Xor(hn::IfThenElse(hn::Gt(magnitude, max_magnitude_), nan_key_, number), flip_);
  }

  Vector magnitude_mask_;
  Vector negative_mask_;
  Vector max_magnitude_;
  Vector nan_key_;
  Vector flip_;
};

}  // namespace gemcut::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
