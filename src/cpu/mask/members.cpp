// Puts the members in a bitmap if they lie close together, and otherwise in a hash table. Each
// element is then looked up once.

#include <atomic>

#include "core/strata.h"
#include "cpu/mask/variants.h"

namespace gemcut::cpu {
namespace {

constexpr std::int64_t kGrain = 8192;

/// Calls `visit(key)` for each member in the range, skipping NaNs.
template <class Visit>
void for_each_member(const MembersProblem& problem, Range range, const Visit& visit) {
  const MemberKeys keys = MemberKeys::of(problem.dtype);
  with_width(size_of(problem.dtype), [&]<class Bits>(Bits) {
    for (std::int64_t i = range.begin; i < range.end; ++i) {
      const Bits bits = static_cast<const Bits*>(problem.members)[i];
      if (!keys.is_nan(bits)) visit(keys.key(bits));
    }
  });
}

/// `look_up(keys, answers)` gets blocks of keys, so that it can prefetch.
template <class LookUp>
void answer_elements(const MembersProblem& problem, const Context& context, const LookUp& look_up) {
  constexpr std::int64_t kBlock = 128;
  const MemberKeys keys = MemberKeys::of(problem.dtype);
  const Workers workers = Workers(context).at_most(problem.count / kGrain);
  workers.run([&](int worker) {
    const Range share = workers.share(worker, problem.count);
    std::array<std::uint64_t, kBlock> block;
    for (std::int64_t first = share.begin; first < share.end; first += kBlock) {
      const std::span own(block.data(), std::min(kBlock, share.end - first));
      with_width(size_of(problem.dtype), [&]<class Bits>(Bits) {
        const Bits* const elements = static_cast<const Bits*>(problem.elements) + first;
        if (!is_float(problem.dtype)) {
          std::copy_n(reinterpret_cast<const std::make_signed_t<Bits>*>(elements), own.size(),
                      own.data());
          return;
        }
        for (std::size_t i = 0; i < own.size(); ++i) own[i] = keys.key(elements[i]);
      });
      look_up(own, problem.output + first);
    }
  });
}

struct Span {
  std::uint64_t least;
  std::uint64_t excess;  ///< Of the greatest key over that.

  static Span of(const MembersProblem& problem) {
    std::int64_t least = INT64_MAX;
    std::int64_t greatest = INT64_MIN;
    for_each_member(problem, {0, problem.member_count}, [&](std::uint64_t key) {
      least = std::min(least, static_cast<std::int64_t>(key));
      greatest = std::max(greatest, static_cast<std::int64_t>(key));
    });
    if (least > greatest) return {};
    return {static_cast<std::uint64_t>(least), static_cast<std::uint64_t>(greatest) - least};
  }
};

/// A bitmap may be as large as the hash table would be. It may be larger only if it is still small,
/// and there are enough elements to be worth clearing it.
std::uint64_t most_bits(const MembersProblem& problem) {
  constexpr std::int64_t kSmall = 1 << 25;
  return 128 * problem.member_count + std::min(kSmall, 64 * problem.count + 1024);
}

}  // namespace

bool fits_bitmap(const MembersProblem& problem) {
  MembersProblem first_few = problem;
  first_few.member_count = std::min<std::int64_t>(problem.member_count, 64);
  return Span::of(first_few).excess < most_bits(problem) &&
         Span::of(problem).excess < most_bits(problem);
}

void find_in_bitmap(const MembersProblem& problem, const Context& context) {
  // The members may have changed since they were found to fit.
  const Span span = Span::of(problem);
  const std::uint64_t least = span.least;
  const std::uint64_t outside = std::min(span.excess, most_bits(problem)) + 1;
  const auto size = static_cast<std::int64_t>(outside / 64 + 1);
  const Buffer<std::uint64_t> words(Workers(context), size);
  std::fill_n(words.data(), size, 0);
  for_each_member(problem, {0, problem.member_count}, [&](std::uint64_t key) {
    if (key - least < outside)
      words[static_cast<std::int64_t>((key - least) / 64)] |= std::uint64_t{1}
                                                              << (key - least) % 64;
  });
  answer_elements(problem, context,
                  [=, bitmap = words.data(), flip = problem.invert ? 1U : 0U](
                      std::span<const std::uint64_t> keys, std::uint8_t* __restrict answers) {
                    for (const std::uint64_t key : keys) {
                      const std::uint64_t bit = std::min(key - least, outside);
                      *answers++ = (bitmap[bit / 64] >> bit % 64 & 1) ^ flip;
                    }
                  });
}

void find_in_table(const MembersProblem& problem, const Context& context) {
  constexpr std::int64_t kCachedSlots = 32 << 10;
  const std::int64_t size = KeyTable::size_for(problem.member_count, kCachedSlots);
  const Workers workers = Workers(context).at_most(problem.member_count / (4 * kGrain));
  const Buffer<std::uint64_t> slots(workers, size + 1);
  const KeyTable table{slots.data(), static_cast<std::uint64_t>(size), fresh_seed()};
  workers.run([&](int worker) {
    const Range share = workers.share(worker, size + 1);
    std::fill_n(table.slots + share.begin, share.size(), 0);
  });
  workers.run([&](int worker) {
    const auto insert = [&](std::uint64_t key) {
      if (key == 0) return std::atomic_ref(table.slots[size]).store(1, std::memory_order_relaxed);
      for (std::uint64_t slot = table.home_of(key);; slot = table.after(slot)) {
        const std::atomic_ref own(table.slots[slot]);
        std::uint64_t held = own.load(std::memory_order_relaxed);
        if (held == 0 && workers.size() == 1) return own.store(key, std::memory_order_relaxed);
        if ((held == 0 && own.compare_exchange_strong(held, key)) || held == key) return;
      }
    };
    const Range share = workers.share(worker, problem.member_count);
    for (std::int64_t first = share.begin; first < share.end; first += 32) {
      const Range block{first, std::min(first + 32, share.end)};
      for_each_member(problem, block, [&](std::uint64_t key) {
        __builtin_prefetch(table.slots + table.home_of(key), 1);
      });
      for_each_member(problem, block, insert);
    }
  });

  answer_elements(problem, context,
                  [table, flip = problem.invert ? 1 : 0](std::span<const std::uint64_t> keys,
                                                         std::uint8_t* __restrict answers) {
                    // Each round takes one step of every open search, so none branches.
                    std::array<std::uint64_t, 128> places;
                    std::array<std::uint8_t, 128> open;
                    for (std::size_t i = 0; i < keys.size(); ++i) {
                      places[i] = table.home_of(keys[i]);
                      open[i] = i;
                      __builtin_prefetch(table.slots + places[i]);
                    }
                    for (std::size_t left = keys.size(); left > 0;) {
                      std::size_t kept = 0;
                      for (const std::uint8_t i : std::span(open).first(left)) {
                        const std::uint64_t held = table.slots[places[i]];
                        answers[i] = (held == keys[i] ? 1 : 0) ^ flip;
                        places[i] = table.after(places[i]);
                        open[kept] = i;
                        kept += std::min(held, held ^ keys[i]) != 0 ? 1 : 0;
                      }
                      left = kept;
                    }
                    for (std::size_t i = 0; i < keys.size(); ++i) {
                      answers[i] = keys[i] == 0 ? table.slots[table.size] ^ flip : answers[i];
                    }
                  });
}

}  // namespace gemcut::cpu
