// Internal: permutations and draws from the very numbers that PyTorch would draw.
#pragma once

#include <array>
#include <functional>

#include "gemcut/random.h"

namespace gemcut::detail {

/// The state of a standard MT19937.
struct Twister {
  static constexpr int kWords = 624;

  std::array<std::uint32_t, kWords> words;
  /// How many of them have been drawn.
  int used;
};

/// A generator's state, which a call advances: `twister` on the host, `philox` on a GPU.
struct TorchState {
  Twister* twister = nullptr;
  Philox* philox = nullptr;
};

/// PyTorch's top-k along the rows of a matrix, as many as `positions` has columns.
using TorchTopk = std::function<void(const View& keys, const View& positions)>;

/// Unlike the public function, it rounds numbers that a floating-point dtype can't hold.
GEMCUT_API void randperm(const View& output, TorchState state, const Context& context);

/// `weights` must be dense: noise is dealt out in the order of their memory. `topk` is called for
/// the rows in which a tie could change the result. On a GPU, bad weights fail a device-side
/// assertion. From 2.16 on, PyTorch `widens_noise` to float32 for 16-bit weights.
GEMCUT_API void multinomial(const View& weights, const View& indices, TorchState state,
                            const MultinomialOptions& options, const TorchTopk& topk,
                            const Context& context, bool widens_noise = false);

}  // namespace gemcut::detail
