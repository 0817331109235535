// Random words in bulk, from either kind of generator.
#pragma once

#include <algorithm>
#include <array>

#include "core/portable.h"
#include "cpu/random/vector_kernels.h"
#include "cpu/workers.h"

namespace gemcut::cpu {

/// A copy of a generator's state, which goes its own way until it is saved.
class WordStream {
 public:
  WordStream(detail::TorchState state, const RandomKernels& kernels)
      : kernels_(&kernels),
        twister_(state.twister != nullptr ? *state.twister : detail::Twister{}),
        is_twister_(state.twister != nullptr) {
    if (state.philox != nullptr) philox_ = *state.philox;
  }

  void save(detail::TorchState state) const {
    if (state.twister != nullptr) *state.twister = twister_;
    if (state.philox != nullptr) state.philox->offset = round_up(philox_.offset, 4);
  }

  /// At most `2 * kDrawBlock` words, which last until the next call.
  std::uint32_t* next(int count) {
    if (is_twister_) {
      advance_twister(count, words_.data());
      return words_.data();
    }
    const auto skipped = static_cast<int>(philox_.offset % 4);
    kernels_->run_philox(philox_.seed, philox_.offset / 4, ceil_div(skipped + count, 4),
                         words_.data());
    philox_.offset += count;
    return words_.data() + skipped;
  }

  void skip(std::int64_t count) {
    if (is_twister_) return advance_twister(count, nullptr);
    philox_.offset += count;
  }

 private:
  void advance_twister(std::int64_t count, std::uint32_t* words) {
    for (std::int64_t done = 0; done < count;) {
      if (twister_.used == detail::Twister::kWords) {
        kernels_->twist(twister_.words.data());
        twister_.used = 0;
      }
      const auto run =
          std::min<std::int64_t>(count - done, detail::Twister::kWords - twister_.used);
      if (words != nullptr) kernels_->temper(&twister_.words[twister_.used], run, words + done);
      twister_.used += static_cast<int>(run);
      done += run;
    }
  }

  alignas(64) std::array<std::uint32_t, 2 * kDrawBlock + 4> words_;
  const RandomKernels* kernels_;
  Philox philox_;
  detail::Twister twister_;
  bool is_twister_;
};

/// Calls `draw(worker, stream)`. Each worker skips to its share, which is far quicker than using
/// the words, and the last leaves the state.
template <class Draw>
void draw_in_shares(detail::TorchState state, const RandomKernels& kernels, const Workers& workers,
                    const Draw& draw) {
  WordStream last(state, kernels);
  workers.run([&](int worker) {
    if (worker + 1 == workers.size()) return draw(worker, last);
    WordStream own(state, kernels);
    draw(worker, own);
  });
  last.save(state);
}

/// Draws a pair of words for each of `count` items, and calls `use(first item, number, pairs)` for
/// each block of them.
template <class Use>
void draw_pairs(detail::TorchState state, const RandomKernels& kernels, std::int64_t count,
                const Workers& workers, const Use& use) {
  draw_in_shares(state, kernels, workers, [&](int worker, WordStream& stream) {
    const Range share = workers.share(worker, count);
    stream.skip(2 * share.begin);
    for (std::int64_t first = share.begin; first < share.end; first += kDrawBlock) {
      const auto number = static_cast<int>(std::min<std::int64_t>(kDrawBlock, share.end - first));
      use(first, number, stream.next(2 * number));
    }
  });
}

}  // namespace gemcut::cpu
