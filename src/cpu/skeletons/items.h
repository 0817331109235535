// Copies runs of bytes whose size is known only at run time, with no call or loop for short ones.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

namespace gemcut::cpu {

template <std::size_t Bytes>
struct CopyExactly {
  static constexpr bool kIsWide = false;
  static constexpr std::int64_t kBytes = Bytes;

  void operator()(std::byte* to, const std::byte* from) const { std::memcpy(to, from, Bytes); }
};

/// From `Bytes` to twice as many, in two moves that may overlap.
template <std::size_t Bytes>
struct CopyBothEnds {
  static constexpr bool kIsWide = Bytes >= 32;

  std::int64_t bytes;

  void operator()(std::byte* to, const std::byte* from) const {
    std::memcpy(to, from, Bytes);
    std::memcpy(to + bytes - Bytes, from + bytes - Bytes, Bytes);
  }
};

struct CopyAny {
  static constexpr bool kIsWide = true;

  std::int64_t bytes;

  void operator()(std::byte* to, const std::byte* from) const { std::memcpy(to, from, bytes); }
};

/// Any byte that is not zero becomes one.
struct CopyBooleans {
  static constexpr bool kIsWide = false;

  std::int64_t bytes;

  void operator()(std::byte* __restrict to, const std::byte* __restrict from) const {
    const auto truth = [](std::byte byte) { return static_cast<std::byte>(byte != std::byte{0}); };
    to[0] = truth(from[0]);
    for (std::int64_t i = 1; i < bytes; ++i) to[i] = truth(from[i]);
  }
};

/// Calls `use` with the quickest of these for the size.
template <class Use>
void with_copy_of(std::int64_t bytes, bool is_boolean, const Use& use) {
  if (is_boolean) return use(CopyBooleans{bytes});
  if (bytes == 1) return use(CopyExactly<1>{});
  if (bytes == 2) return use(CopyExactly<2>{});
  if (bytes == 3) return use(CopyExactly<3>{});
  if (bytes == 4) return use(CopyExactly<4>{});
  if (bytes == 8) return use(CopyExactly<8>{});
  if (bytes == 12) return use(CopyExactly<12>{});
  if (bytes == 16) return use(CopyExactly<16>{});
  if (bytes == 32) return use(CopyExactly<32>{});
  if (bytes < 8) return use(CopyBothEnds<4>{bytes});
  if (bytes < 16) return use(CopyBothEnds<8>{bytes});
  if (bytes <= 32) return use(CopyBothEnds<16>{bytes});
  if (bytes <= 64) return use(CopyBothEnds<32>{bytes});
  if (bytes <= 128) return use(CopyBothEnds<64>{bytes});
  use(CopyAny{bytes});
}

}  // namespace gemcut::cpu
