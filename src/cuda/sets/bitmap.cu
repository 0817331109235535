// Keys in a small range. A bitmap holds those that occur, and an element's entry is the rank of its
// bit. A key's bit is its low bits, so the pass that finds the range can already mark: if the range
// turns out to fit, the bitmap only needs rotating.

#include <optional>

#include "cuda/sets/key_bitmap.cuh"
#include "cuda/sets/variants.h"
#include "cuda/teams.cuh"

namespace gemcut::cuda {
namespace {

constexpr int kThreads = 256;
/// The cells then take no more than 8 bytes for each element.
constexpr std::int64_t kMaxBitsPerElement = 32;
/// Larger bitmaps outgrow the L2 cache, and beat a sort only while they are dense.
constexpr std::int64_t kMaxSparseSize = 1 << 26;
constexpr std::int64_t kDenseBitsPerElement = 8;
constexpr std::int64_t kAlwaysSmall = 1 << 16;

struct Rotated {
  RankedBits bits;
  std::int64_t least;

  __device__ std::uint32_t bit_of(std::int64_t key) const {
    return static_cast<std::uint32_t>(key) & static_cast<std::uint32_t>(bits.size - 1);
  }
  __device__ std::uint32_t rank_of(std::uint32_t bit) const {
    return static_cast<std::uint32_t>(bits.cell_of(bit).rank(bit));
  }
  /// `origin` is the rank of the least key's bit.
  __device__ std::uint32_t entry_of(std::uint32_t rank, std::uint32_t origin) const {
    return rank - origin + (rank < origin ? static_cast<std::uint32_t>(bits.total) : 0);
  }
};

/// Writes the values, and readies the tallies. A thread takes `bits_each` bits of one cell.
template <class Bits>
__global__ void start_entries(Rotated map, KeyCodec codec, Entries entries, int bits_each,
                              std::int64_t last_index) {
  await_previous_kernel();
  const std::int64_t first = thread_in_grid() * bits_each;
  if (first >= map.bits.size) return;
  const std::uint32_t origin = map.rank_of(map.bit_of(map.least));
  const RankedBits::Cell cell = map.bits.cell_of(first);
  auto rank = static_cast<std::uint32_t>(cell.rank(first));
  for (std::uint64_t left = cell.bits >> first % 64 & ~0ULL >> (64 - bits_each); left != 0;
       left &= left - 1) {
    const std::uint32_t entry = map.entry_of(rank++, origin);
    const std::int64_t key =
        map.least + map.bit_of(first + lowest_bit(left) - map.bit_of(map.least));
    if (entries.values != nullptr)
      static_cast<Bits*>(entries.values)[entry] = element_with<Bits>(key, codec);
    if (entries.counts != nullptr) entries.counts[entry] = 0;
    if (entries.first_indices != nullptr) entries.first_indices[entry] = last_index;
  }
}

/// Frequent entries would queue for their tallies. So the first entry to ask for a slot here gets
/// it, which frequent ones are likely to be, and is tallied in shared memory.
struct TallyCache {
  static constexpr std::uint32_t kFree = UINT32_MAX;
  static constexpr std::size_t kSlotBytes = 3 * sizeof(std::uint32_t);

  std::uint32_t* owners;
  std::uint32_t* counts;
  std::uint32_t* firsts;

  __device__ explicit TallyCache(int slots)
      : owners(reinterpret_cast<std::uint32_t*>(dynamic_shared_memory())),
        counts(owners + slots),
        firsts(counts + slots) {}

  /// A power of two. Among very many entries few are frequent, and a small cache leaves more L1.
  static int slots_for(std::int64_t entries, const Gpu& gpu) {
    const auto most = static_cast<int>(std::bit_floor(gpu.shared_bytes / kSlotBytes));
    return power_of_two_for(entries, entries > 16 * most ? 2048 : most);
  }
};

/// Tallies are below 2^32, so only their low words change.
__device__ __forceinline__ void add_tally(const Entries& entries, std::uint32_t entry,
                                          std::uint32_t count, std::uint32_t first) {
  const auto low_word = [&](std::int64_t* tallies) {
    return reinterpret_cast<std::uint32_t*>(tallies + entry);
  };
  if (entries.counts != nullptr) atomicAdd(low_word(entries.counts), count);
  if (entries.first_indices != nullptr) atomicMin(low_word(entries.first_indices), first);
}

/// With no `slots` it writes the inverse alone.
template <class Bits>
__global__ __launch_bounds__(kMaxBlockThreads) void look_up(const Bits* elements,
                                                            std::int64_t count, KeyCodec codec,
                                                            Rotated map, Entries entries,
                                                            std::int64_t* inverse, int slots) {
  const TallyCache cache(slots);
  for (int slot = thread_index(); slot < slots; slot += kMaxBlockThreads) {
    cache.owners[slot] = TallyCache::kFree;
    cache.counts[slot] = 0;
    cache.firsts[slot] = UINT32_MAX;
  }
  __syncthreads();
  await_previous_kernel();
  const std::uint32_t origin = map.rank_of(map.bit_of(map.least));
  for_each_element(
      elements, count,
      [&](Bits element) {
        // An element that has changed since it was marked may rank past the last entry.
        return min(map.entry_of(map.rank_of(map.bit_of(codec.encode(element))), origin),
                   static_cast<std::uint32_t>(map.bits.total - 1));
      },
      [&](std::int64_t index, std::uint32_t entry) {
        if (inverse != nullptr) __stcs(inverse + index, std::int64_t{entry});
        if (slots > 0) {
          const std::uint32_t slot = entry & (slots - 1);
          const auto place = static_cast<std::uint32_t>(index);
          std::uint32_t owner = cache.owners[slot];
          if (owner == TallyCache::kFree)
            owner = atomicCAS(&cache.owners[slot], TallyCache::kFree, entry);
          if (owner != entry && owner != TallyCache::kFree)
            return add_tally(entries, entry, 1, place);
          if (entries.counts != nullptr) atomicAdd(&cache.counts[slot], 1);
          if (entries.first_indices != nullptr && place < cache.firsts[slot])
            atomicMin(&cache.firsts[slot], place);
        }
      });
  __syncthreads();
  for (int slot = thread_index(); slot < slots; slot += kMaxBlockThreads) {
    if (cache.owners[slot] == TallyCache::kFree) continue;
    add_tally(entries, cache.owners[slot], cache.counts[slot], cache.firsts[slot]);
  }
}

template <class Bits>
void write_entries(const UniqueProblem& problem, const Rotated& map, Queue& queue) {
  const Entries entries = problem.make(map.bits.total);
  // About one entry to a thread keeps the stores together.
  const auto bits_each = static_cast<int>(std::bit_floor<std::uint64_t>(
      std::min<std::int64_t>(map.bits.size / map.bits.total, RankedBits::kCellBits)));
  queue.launch<start_entries<Bits>>({ceil_div(map.bits.size / bits_each, kThreads), kThreads}, map,
                                    problem.codec, entries, bits_each, problem.count - 1);
  const bool tallies = entries.counts != nullptr || entries.first_indices != nullptr;
  if (!tallies && problem.inverse == nullptr) return;
  const int slots = tallies ? TallyCache::slots_for(map.bits.total, queue.gpu()) : 0;
  queue.launch<look_up<Bits>>(
      lasting_grid(problem.count, slots * TallyCache::kSlotBytes, queue.gpu()),
      static_cast<const Bits*>(problem.elements), problem.count, problem.codec, map, entries,
      problem.inverse, slots);
}

/// Returns the range of keys, unless it solved the problem.
std::optional<KeyRange> try_bitmap(const UniqueProblem& problem, std::int64_t size, Queue& queue) {
  KeyBitmap marked(size, queue);
  marked.mark_keys(problem);
  const KeyRange range = marked.finish().range();
  if (range.span() >= static_cast<std::uint64_t>(size) || range.has_nan(problem.codec) ||
      marked.bits().total == 0)
    return range;
  with_width(problem.width, [&]<class Bits>(Bits) {
    write_entries<Bits>(problem, {.bits = marked.bits(), .least = range.least}, queue);
  });
  return std::nullopt;
}

}  // namespace

void unique_by_bitmap(const UniqueProblem& problem, const Context& context) {
  Queue queue(problem.device.index, context);
  const std::int64_t room =
      std::max(std::clamp(kMaxBitsPerElement * problem.count, kAlwaysSmall, kMaxSparseSize),
               kDenseBitsPerElement * problem.count);
  const auto max_size =
      static_cast<std::int64_t>(std::bit_floor(std::min<std::uint64_t>(room, 1ULL << 32)));
  const std::int64_t guess = std::min({max_size, max_shared_bits(queue.gpu()),
                                       std::int64_t{1} << std::min(problem.codec.bits, 32)});
  const std::optional<KeyRange> range = try_bitmap(problem, guess, queue);
  if (!range) return;
  if (range->span() >= static_cast<std::uint64_t>(max_size) || range->has_nan(problem.codec)) {
    return unique_by_sorting(problem, context);
  }
  // It fails only if the input has changed.
  if (try_bitmap(problem, static_cast<std::int64_t>(std::bit_ceil(range->span() + 1)), queue)) {
    unique_by_sorting(problem, context);
  }
}

}  // namespace gemcut::cuda
