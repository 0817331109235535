// A thread to a few elements, which it compares with every member or looks up in a hash table.

#include "core/scratch.h"
#include "core/strata.h"
#include "cuda/intrinsics.cuh"
#include "cuda/mask/variants.h"
#include "cuda/queue.cuh"

namespace gemcut::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kItems = 4;

template <class Bits>
__global__ __launch_bounds__(kThreads) void insert(const Bits* members, std::int64_t count,
                                                   MemberKeys keys, KeyTable table) {
  await_previous_kernel();
  const std::int64_t number = thread_in_grid();
  if (number >= count) return;
  const Bits bits = __ldcs(members + number);
  const std::uint64_t key = keys.key(bits);
  if (keys.is_nan(bits)) return;
  auto* const slots = reinterpret_cast<unsigned long long*>(table.slots);
  if (key == 0) {
    if (__ldcg(slots + table.size) == 0) slots[table.size] = 1;
    return;
  }
  // Reading first keeps a member that is repeated from queueing at its slot.
  for (std::uint64_t slot = table.home_of(key);; slot = table.after(slot)) {
    unsigned long long held = __ldcg(slots + slot);
    if (held == 0) held = atomicCAS(slots + slot, 0, key);
    if (held == 0 || held == key) return;
  }
}

/// Without a table, it compares.
template <class Bits, bool HasTable>
__global__ __launch_bounds__(kThreads) void look_up(MembersProblem problem, MemberKeys keys,
                                                    KeyTable table) {
  await_previous_kernel();
  const std::int64_t first = std::int64_t{blockIdx.x} * (kItems * kThreads) + thread_index();
  std::uint64_t own[kItems];
  bool is_member[kItems]{};
#pragma unroll
  for (int item = 0; item < kItems; ++item) {
    own[item] = keys.key(__ldcs(static_cast<const Bits*>(problem.elements) +
                                min(first + item * kThreads, problem.count - 1)));
  }
  if constexpr (HasTable) {
    std::uint64_t slots[kItems];
    std::uint64_t held[kItems];
#pragma unroll
    for (int item = 0; item < kItems; ++item) {
      slots[item] = own[item] == 0 ? table.size : table.home_of(own[item]);
      held[item] = __ldg(table.slots + slots[item]);
    }
#pragma unroll
    for (int item = 0; item < kItems; ++item) {
      while (own[item] != 0 && held[item] != 0 && held[item] != own[item]) {
        slots[item] = table.after(slots[item]);
        held[item] = __ldg(table.slots + slots[item]);
      }
      is_member[item] = held[item] != 0;
    }
  } else {
    for (std::int64_t i = 0; i < problem.member_count; ++i) {
      const Bits member = __ldg(static_cast<const Bits*>(problem.members) + i);
      const auto key = static_cast<Bits>(keys.key(member));
#pragma unroll
      for (int item = 0; item < kItems; ++item) {
        is_member[item] |= static_cast<Bits>(own[item]) == key && !keys.is_nan(member);
      }
    }
  }
#pragma unroll
  for (int item = 0; item < kItems; ++item) {
    const std::int64_t number = first + item * kThreads;
    if (number < problem.count) problem.output[number] = is_member[item] != problem.invert;
  }
}

Grid grid_for(const MembersProblem& problem) {
  return {ceil_div(problem.count, kItems * kThreads), kThreads};
}

}  // namespace

void find_by_comparing(const MembersProblem& problem, const Context& context) {
  Queue queue(problem.device.index, context);
  with_width(size_of(problem.dtype), [&]<class Bits>(Bits) {
    queue.launch<look_up<Bits, false>>(grid_for(problem), problem, MemberKeys::of(problem.dtype),
                                       KeyTable{});
  });
}

void find_in_table(const MembersProblem& problem, const Context& context) {
  constexpr std::int64_t kCachedSlots = 1 << 20;
  Queue queue(problem.device.index, context);
  const std::int64_t size = KeyTable::size_for(problem.member_count, kCachedSlots);
  KeyTable table{.size = static_cast<std::uint64_t>(size), .seed = fresh_seed()};
  const Scratch scratch(queue.allocator(), [&](Scratch::Cutter& cutter) {
    table.slots = cutter.take<std::uint64_t>(size + 1);
  });
  check(cudaMemsetAsync(table.slots, 0, (size + 1) * sizeof(std::uint64_t), queue.stream()));
  const MemberKeys keys = MemberKeys::of(problem.dtype);
  with_width(size_of(problem.dtype), [&]<class Bits>(Bits) {
    if (problem.member_count > 0) {
      queue.launch<insert<Bits>>({ceil_div(problem.member_count, kThreads), kThreads},
                                 static_cast<const Bits*>(problem.members), problem.member_count,
                                 keys, table);
    }
    queue.launch<look_up<Bits, true>>(grid_for(problem), problem, keys, table);
  });
}

}  // namespace gemcut::cuda
