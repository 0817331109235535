// Slices. Each becomes one word, and if that holds all of it, the words are made unique instead.
// Otherwise they are merge-sorted, and slices that share a word are compared in full.

#include <cub/device/device_merge_sort.cuh>

#include "cuda/call_cub.cuh"
#include "cuda/sets/key_bitmap.cuh"
#include "cuda/sets/runs.cuh"
#include "cuda/sets/variants.h"
#include "problems/slices.h"

namespace gemcut::cuda {
namespace {

constexpr int kThreads = 256;

struct Tagged {
  std::uint64_t word;
  std::int64_t slice;
};

template <class Bits>
__global__ void make_words(Slices<Bits> slices, std::int64_t count, SlicePacking packing,
                           void* words) {
  await_previous_kernel();
  const std::int64_t slice = thread_in_grid();
  if (slice >= count) return;
  const std::uint64_t word = slices.word(slice, packing);
  if (!packing.is_exact) {
    static_cast<Tagged*>(words)[slice] = {word, slice};
  } else if (packing.width == 4) {
    static_cast<std::uint32_t*>(words)[slice] = static_cast<std::uint32_t>(word);
  } else {
    static_cast<std::uint64_t*>(words)[slice] = word;
  }
}

__global__ void read_order(const Tagged* words, std::int64_t count, std::int64_t* order) {
  await_previous_kernel();
  const std::int64_t place = thread_in_grid();
  if (place < count) order[place] = words[place].slice;
}

/// Takes the width at run time, so that the merge sort is compiled once.
struct Precedes {
  const void* elements;
  std::int64_t length;
  KeyCodec codec;
  int width;

  __device__ bool operator()(const Tagged& first, const Tagged& second) const {
    return first.word != second.word ? first.word < second.word
                                     : in_full(first.slice, second.slice);
  }

  __device__ __noinline__ bool in_full(std::int64_t first, std::int64_t second) const {
    return with_width(width, [&]<class Bits>(Bits) {
      return Slices<Bits>{static_cast<const Bits*>(elements), length, codec}.precedes(first,
                                                                                      second);
    });
  }
};

void merge_sort(const UniqueProblem& problem, Tagged* words, Queue& queue) {
  call_cub(queue, [&](void* scratch, std::size_t& bytes) {
    return cub::DeviceMergeSort::SortKeys(
        scratch, bytes, words, problem.count,
        Precedes{problem.elements, problem.length, problem.codec, problem.width}, queue.stream());
  });
}

}  // namespace

void unique_by_words(const UniqueProblem& problem, const Context& context) {
  Queue queue(problem.device.index, context);
  const SlicePacking packing = SlicePacking::fit(problem, range_of_keys(problem, queue));
  void* words = nullptr;
  std::int64_t* indices = nullptr;
  const Scratch scratch(queue.allocator(), [&](Scratch::Cutter& cutter) {
    words =
        cutter.take<std::byte>(problem.count * (packing.is_exact ? packing.width : sizeof(Tagged)));
    indices = cutter.take<std::int64_t>(packing.is_exact ? 0 : problem.count);
  });
  const Grid grid{ceil_div(problem.count, kThreads), kThreads};
  with_width(problem.width, [&]<class Bits>(Bits) {
    queue.launch<make_words<Bits>>(grid, Slices<Bits>::of(problem), problem.count, packing, words);
  });
  if (packing.is_exact) {
    const EntriesOfWords found(problem, packing, words, queue.allocator(), context);
    return gather_slices(problem, found.entries(), found.total(), queue);
  }
  merge_sort(problem, static_cast<Tagged*>(words), queue);
  queue.launch<read_order>(grid, static_cast<const Tagged*>(words), problem.count, indices);
  write_runs(problem, nullptr, indices, queue);
}

}  // namespace gemcut::cuda
