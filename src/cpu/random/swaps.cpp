// Fisher-Yates, with PyTorch's draws. They don't depend on the array, so a block of targets is
// worked out ahead and prefetched. The array holds 32-bit numbers while it is shuffled, to halve
// its share of the cache, and lies in the output wherever it fits.

#include <cstring>
#include <numeric>

#include "core/scratch.h"
#include "cpu/random/variants.h"
#include "cpu/random/word_stream.h"

namespace gemcut::cpu {
namespace {

/// From this length on, the remainder of one word would be too biased, so PyTorch draws two.
constexpr std::int64_t kLeastLongLength = UINT32_MAX / 20;
/// About as many misses as a core can have under way.
constexpr int kLead = 32;

/// Calls `visit(i, target)` for each i below `count`; `make(first, number, targets)` gives targets.
template <class Item, class Make, class Visit>
void for_each_target(const Item* items, std::int64_t count, const Make& make, const Visit& visit) {
  std::array<Item, kDrawBlock + kLead> targets{};
  int held = 0;
  for (std::int64_t done = 0; done < count;) {
    const auto fresh = static_cast<int>(std::min<std::int64_t>(kDrawBlock, count - done - held));
    make(done + held, fresh, &targets[held]);
    held += fresh;
    const int ready = done + held == count ? std::min(held, kDrawBlock) : held - kLead;
    for (int i = 0; i < ready; ++i) {
      __builtin_prefetch(items + targets[i + kLead], 1);
      visit(done + i, targets[i]);
    }
    std::copy(&targets[ready], &targets[0] + held, targets.begin());
    held -= ready;
    done += ready;
  }
}

template <class Item>
void shuffle(Item* items, std::int64_t length, WordStream& stream, const RandomKernels& kernels) {
  if (length >= kLeastLongLength) {
    for_each_target(
        items, length,
        [&](std::int64_t first, int number, Item* targets) {
          const std::uint32_t* const words = stream.next(2 * number);
          for (int i = 0; i < number; ++i) {
            targets[i] = (std::uint64_t{words[2 * i]} << 32 | words[2 * i + 1]) % (first + i + 1);
          }
        },
        [items](std::int64_t i, Item target) {
          items[i] = items[target];
          items[target] = static_cast<Item>(i);
        });
    return;
  }
  std::iota(items, items + length, Item{0});
  for_each_target(
      items, length - 1,
      [&](std::int64_t first, int number, Item* targets) {
        std::uint32_t* const words = stream.next(number);
        kernels.take_remainders(words, number, static_cast<std::uint32_t>(length - first));
        for (int i = 0; i < number; ++i) targets[i] = static_cast<Item>(first) + i + words[i];
      },
      [items](std::int64_t i, Item target) { std::swap(items[i], items[target]); });
}

/// `items` may be the end of the output, since each block is read before it is written over.
template <class Item>
void write(const Item* items, std::int64_t length, Numbers output) {
  const bool is_plain = output.step == 1 && !is_float(output.dtype);
  if (is_plain && output.data == items) return;
  std::array<Item, kDrawBlock> block;
  for (std::int64_t first = 0; first < length; first += kDrawBlock) {
    const std::int64_t number = std::min<std::int64_t>(kDrawBlock, length - first);
    std::memcpy(block.data(), items + first, number * sizeof(Item));
    if (is_plain && output.width == 8) {
      std::copy_n(block.data(), number, static_cast<std::uint64_t*>(output.data) + first);
    } else {
      for (int i = 0; i < number; ++i) output.put(first + i, static_cast<std::int64_t>(block[i]));
    }
  }
}

template <class Item>
void permute(const PermutationProblem& problem, const Context& context) {
  const Numbers& output = problem.output;
  const std::int64_t per_element = output.step == 1 ? output.width / int{sizeof(Item)} : 0;
  Item* items = nullptr;
  const Scratch scratch(Workers(context).allocator(), [&](Scratch::Cutter& cutter) {
    items = per_element == 0 ? cutter.take<Item>(problem.length)
                             : static_cast<Item*>(output.data) + (per_element - 1) * problem.length;
  });
  const RandomKernels& kernels = RandomKernels::of(isa_for(context));
  WordStream stream({.twister = problem.twister}, kernels);
  shuffle(items, problem.length, stream, kernels);
  stream.save({.twister = problem.twister});
  write(items, problem.length, output);
}

}  // namespace

void permute_by_swaps(const PermutationProblem& problem, const Context& context) {
  if (problem.length <= UINT32_MAX) return permute<std::uint32_t>(problem, context);
  permute<std::uint64_t>(problem, context);
}

}  // namespace gemcut::cpu
