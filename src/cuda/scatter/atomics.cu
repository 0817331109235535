// Maxima, minima, products and sums of narrow integers. A thread reads its place first, and most
// updates of an extreme then change nothing. What is left is one atomic operation on integers where
// that has the same order, and else a loop of compare-and-swap. Such loops for one place make each
// other repeat, so a warp first joins its updates of each place.

#include "core/scratch.h"
#include "cuda/numbers.cuh"
#include "cuda/pack.cuh"
#include "cuda/scatter/walk.cuh"

namespace gemcut::cuda {
namespace {

constexpr int kThreads = 256;

template <class Bits>
struct Combiner {
  using Signed = std::make_signed_t<Bits>;
  using Word = std::conditional_t<sizeof(Bits) == 8, unsigned long long, unsigned>;
  using Number = std::conditional_t<sizeof(Bits) == 8, double, float>;

  DType dtype;
  Combine combine;
  bool is_signed;
  Bits scale;
  /// A byte is swapped with its neighbour. Where that lies outside the output, a copy stands in.
  Bits* strays[2];
  Bits* stand_ins;

  __device__ bool is_floating() const { return sizeof(Bits) > 1 && dtype >= DType::float16; }

  __device__ Number number_of(Bits bits) const {
    if constexpr (sizeof(Bits) >= 4) {
      return bit_cast<Number>(bits);
    } else {
      return dtype == DType::float16 ? __half2float(__ushort_as_half(bits))
                                     : __uint_as_float(unsigned{bits} << 16);
    }
  }

  __device__ Bits bits_of(Number number) const {
    if constexpr (sizeof(Bits) >= 4) {
      return bit_cast<Bits>(number);
    } else {
      return dtype == DType::float16 ? __half_as_ushort(__float2half(number))
                                     : __bfloat16_as_ushort(__float2bfloat16(number));
    }
  }

  __device__ __forceinline__ Bits combined(Bits own, Bits update) const {
    const bool is_max = combine == Combine::max;
    if (sizeof(Bits) == 1 && dtype == DType::boolean) {
      return is_max || combine == Combine::sum ? (own | update) != 0 : own != 0 && update != 0;
    }
    if (is_floating()) {
      const Number first = number_of(own);
      const Number second = number_of(update);
      if (combine == Combine::product) return bits_of(first * second);
      return first == first && !(is_max ? second <= first : second >= first) ? update : own;
    }
    if (combine == Combine::sum) return own + update;
    if (combine == Combine::product) return Word{own} * update;
    const bool is_less =
        is_signed ? static_cast<Signed>(own) < static_cast<Signed>(update) : own < update;
    return is_less == is_max ? update : own;
  }

  /// Floats are ordered as integers, and negative ones backwards. A NaN goes in as the integer that
  /// no update can beat, and one that was there from the start was seen by the first read.
  __device__ __forceinline__ void take_extreme(Bits* place, Bits update) const {
    using SignedWord = std::make_signed_t<Word>;
    bool is_max = combine == Combine::max;
    bool has_sign = is_signed;
    if (is_floating()) {
      if (const Number number = number_of(update); number != number)
        update = ~Bits{0} >> (is_max ? 1 : 0);
      has_sign = static_cast<Signed>(update) >= 0;
      is_max = is_max == has_sign;
    }
    if (has_sign) {
      auto* const own = reinterpret_cast<SignedWord*>(place);
      is_max ? atomicMax(own, static_cast<SignedWord>(update))
             : atomicMin(own, static_cast<SignedWord>(update));
    } else {
      auto* const own = reinterpret_cast<Word*>(place);
      is_max ? atomicMax(own, Word{update}) : atomicMin(own, Word{update});
    }
  }

  /// Joins the due updates of each place in one lane, and returns whether this is such a lane. The
  /// whole warp must call it. Products of floats are left apart, since a part could overflow.
  template <class Index>
  __device__ __forceinline__ bool gathers(Index target, Bits& update, bool is_due) const {
    // A search for equal places is slow, so it waits for two neighbours to have one.
    const bool has_twin = shuffle_xor(target, 1) == target;
    if (lanes_where(is_due && has_twin) == 0 || (combine == Combine::product && is_floating()))
      return is_due;
    const LaneMask due = lanes_where(is_due);
    const LaneMask peers = is_due ? __match_any_sync(due, target) : 0;
    const Word own = update;
    for (LaneMask rest = peers & (peers - 1); lanes_where(rest != 0) != 0; rest &= rest - 1) {
      const Word other = shuffle_from(own, rest != 0 ? __ffs(static_cast<int>(rest)) - 1 : 0);
      if (rest != 0) update = combined(update, static_cast<Bits>(other));
    }
    return is_due && count_lanes_below(peers) == 0;
  }

  __device__ __noinline__ void swap_in(Bits* place, Bits update) const {
    using Swapped = std::conditional_t<sizeof(Bits) <= 2, unsigned short, Word>;
    if (sizeof(Bits) == 1 && place == strays[0]) place = stand_ins;
    if (sizeof(Bits) == 1 && place == strays[1]) place = stand_ins + 2;
    const int skipped = bytes_past_pack(place) % sizeof(Swapped);
    auto* const word = reinterpret_cast<Swapped*>(reinterpret_cast<std::byte*>(place) - skipped);
    for (Swapped held = __ldcg(word);;) {
      const auto own = static_cast<Bits>(held >> 8 * skipped);
      const auto change = static_cast<Bits>(own ^ combined(own, update));
      if (change == 0) return;
      const Swapped found =
          atomicCAS(word, held, static_cast<Swapped>(held ^ Swapped{change} << 8 * skipped));
      if (found == held) return;
      held = found;
    }
  }
};

template <class Bits, class Walk>
__global__ __launch_bounds__(kThreads) void combine_elements(
    const __grid_constant__ Walk walk, const __grid_constant__ Combiner<Bits> combiner,
    Bits* output) {
  using Index = typename Walk::Index;
  constexpr int kItems = kUnitsInFlight<Walk>;
  await_previous_kernel();
  const auto one = walk.template one_value<Bits>();
  const Index first = static_cast<Index>(blockIdx.x) * (kItems * kThreads) + thread_index();
  Index sources[kItems];
  Index targets[kItems];
  walk.locate(first, kThreads, sources, targets);
  Bits updates[kItems];
  Bits held[kItems];
#pragma unroll
  for (int item = 0; item < kItems; ++item) {
    updates[item] = walk.load(sources[item], one);
    held[item] = __ldca(output + targets[item]);  // A stale one only causes a needless update.
  }
  const bool is_extreme = combiner.combine >= Combine::max;
  const bool is_boolean = sizeof(Bits) == 1 && combiner.dtype == DType::boolean;
#pragma unroll
  for (int item = 0; item < kItems; ++item) {
    Bits* const place = output + targets[item];
    Bits update = updates[item] * typename Combiner<Bits>::Word{combiner.scale};
    const Bits result = combiner.combined(held[item], update);
    const bool is_due = first + item * kThreads < walk.count &&
                        (result != held[item] || !(is_extreme || is_boolean));
    if (is_boolean) {
      if (is_due) *place = result;
      continue;
    }
    if constexpr (sizeof(Bits) >= 4) {
      if (is_extreme) {
        if (is_due) combiner.take_extreme(place, update);
        continue;
      }
    }
    if (combiner.gathers(targets[item], update, is_due)) combiner.swap_in(place, update);
  }
}

__global__ void copy_bytes(void* first, void* last, void* stand_ins, bool is_back) {
  await_previous_kernel();
  auto* const stray = static_cast<std::byte*>(thread_index() == 0 ? first : last);
  std::byte* const stand_in = static_cast<std::byte*>(stand_ins) + 2 * thread_index();
  if (stray != nullptr) *(is_back ? stray : stand_in) = *(is_back ? stand_in : stray);
}

}  // namespace

void combine_atomically(const ScatterProblem& problem, const Context& context, bool is_wide) {
  begin_if_due(problem, context);
  Queue queue(problem.device.index, context);
  const UpdateUnits units(problem, size_of(problem.dtype));
  with_width(units.unit_bytes, [&]<class Bits>(Bits) {
    auto* const output = reinterpret_cast<Bits*>(problem.output);
    Combiner<Bits> combiner{problem.dtype, problem.combine, is_signed_integer(problem.dtype),
                            static_cast<Bits>(static_cast<std::int64_t>(problem.scale))};
    if (sizeof(Bits) == 1 && problem.dtype != DType::boolean) {
      Bits* const first = output + problem.reach().least;
      Bits* const last = output + problem.reach().greatest + problem.item_length - 1;
      if (bytes_past_pack(first) % 2 == 1) combiner.strays[0] = first;
      if (bytes_past_pack(last) % 2 == 0) combiner.strays[1] = last;
    }
    const Scratch scratch(queue.allocator(), [&](Scratch::Cutter& cutter) {
      combiner.stand_ins = cutter.take<Bits>(combiner.strays[0] != combiner.strays[1] ? 4 : 0);
    });
    const auto copy_strays = [&](bool is_back) {
      if (combiner.stand_ins == nullptr) return;
      queue.launch<copy_bytes>({1, 2}, combiner.strays[0], combiner.strays[1], combiner.stand_ins,
                               is_back);
    };
    const auto launch = [&]<class Walk>(const Walk& walk) {
      queue.launch<combine_elements<Bits, Walk>>(
          {ceil_div(units.loop.count, kUnitsInFlight<Walk> * kThreads), kThreads}, walk, combiner,
          output);
    };
    copy_strays(false);
    is_wide || !units.is_narrow || problem.lookup_count > 1
        ? launch(GeneralWalk(problem, units))
        : launch(UpdateWalk<1, int>(problem, units));
    copy_strays(true);
  });
}

}  // namespace gemcut::cuda
