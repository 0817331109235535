#include "cpu/sort/plain_keys.h"

#include "cpu/highway_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/sort/plain_keys.cpp"
#include <hwy/foreach_target.h>
// Highway's other headers must follow that one.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace gemcut::cpu::HWY_NAMESPACE {
namespace {

template <class Bits>
HWY_FLATTEN bool encode(const PlainKeys<Bits>& keys, const Bits* from, std::int64_t count,
                        KeyOf<Bits>* to) {
  return keys.encode_from(from, count, to);
}

template <class Bits>
HWY_FLATTEN void decode(const PlainKeys<Bits>& keys, const KeyOf<Bits>* from, std::int64_t count,
                        Bits* to) {
  keys.decode_to(from, count, to);
}

}  // namespace
}  // namespace gemcut::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gemcut::cpu {

template <class Bits>
typename PlainKeys<Bits>::Loops PlainKeys<Bits>::loops_for(Isa isa) {
  return {.encode = GEMCUT_FOR_ISA(isa, encode<Bits>), .decode = GEMCUT_FOR_ISA(isa, decode<Bits>)};
}

template class PlainKeys<std::uint8_t>;
template class PlainKeys<std::uint16_t>;
template class PlainKeys<std::uint32_t>;
template class PlainKeys<std::uint64_t>;

}  // namespace gemcut::cpu
#endif
