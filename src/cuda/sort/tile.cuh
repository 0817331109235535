// Rows that fit in shared memory. A block loads a tile of rows, a team of one
// thread, part of a warp or several warps orders each row, and the block stores them.
#pragma once

#include "cuda/sort/row_order.cuh"
#include "problems/sort.h"

namespace gemcut::cuda {

/// How a block's threads are laid over a tile, so that a warp's accesses are coalesced.
enum class Walk : std::uint8_t {
  contiguous,  ///< A team takes its own row, whose elements are adjacent.
  along,       ///< A team takes its own row.
  across,      ///< Successive threads take successive rows.
  packed,      ///< The tile is one contiguous range.
};

struct Tiling {
  int team_size;
  int row_bits;                ///< The tile has 2^row_bits rows.
  int pitch;                   ///< Slots from one row to the next in shared memory.
  unsigned length_reciprocal;  ///< 2^32 / length, rounded up; for `Walk::packed`.
  Walk load;
  Walk store;

  [[nodiscard]] GEMCUT_PORTABLE int rows() const { return 1 << row_bits; }
  [[nodiscard]] GEMCUT_PORTABLE int slots() const { return (rows() * pitch + 1) & ~1; }
  [[nodiscard]] std::size_t shared_bytes(int width) const {
    return slots() * (sizeof(Word) + width);
  }
};

template <class Bits, class RowTeam>
class Tile {
 public:
  struct Place {
    int row;
    int column;
  };

  __device__ Tile(const Rows& keys, const Tiling& tiling)
      : keys_(keys),
        tiling_(tiling),
        first_row_(std::int64_t{blockIdx.x} << tiling.row_bits),
        rows_(static_cast<int>(min(keys.count - first_row_, std::int64_t{tiling.rows()}))),
        length_(static_cast<int>(keys.length)),
        words_(reinterpret_cast<Word*>(dynamic_shared_memory())),
        elements_(reinterpret_cast<Bits*>(words_ + tiling.slots())) {
    team_.threads = tiling.team_size;
    own_row_ = static_cast<int>(threadIdx.x / static_cast<unsigned>(team_.size()));
    team_.rank = thread_index() - own_row_ * team_.size();
    team_.words = words_ + own_row_ * tiling.pitch;
  }

  __device__ void load() const {
    const Rows& keys = keys_;
    if (tiling_.load != Walk::contiguous) {
      for_each<Bits, Bits>(tiling_.load, keys, keys,
                           [&](int row_slot, int column, Bits* key, Bits*) {
                             copy_async(elements_ + row_slot + column, key);
                           });
    } else if (own_row_ < rows_) {
      copy_items_async<kItems, kLanes>(own_elements() + team_.first_place(),
                                       row_start<Bits>(keys, own_row_) + team_.first_place(),
                                       team_.places_within(length_));
    }
    await_copies();
    __syncthreads();
  }

  __device__ void sort(const KeyCodec& codec) const { order().find(codec); }

  __device__ void store(const SortProblem& problem) const {
    const Rows& keys = problem.sorted_keys;
    const Rows& indices = problem.sorted_payload;
    const bool has_keys = static_cast<bool>(keys);
    const bool has_indices = indices && !problem.payload;
    if (tiling_.store != Walk::contiguous) {
      for_each<Bits, std::int64_t>(tiling_.store, keys, indices,
                                   [&](int row_slot, int rank, Bits* key, std::int64_t* index) {
                                     const int from = source(row_slot, rank);
                                     const Bits element = elements_[row_slot + from];
                                     if (has_keys) *key = element;
                                     if (has_indices) *index = from;
                                   });
    } else if (own_row_ < rows_) {
      int sources[kItems];
      order().own_sources(sources);
      const int first = team_.first_place();
      const int own = team_.places_within(length_);
      if (has_keys) {
        store_items<kLanes>(row_start<Bits>(keys, own_row_) + first, own, sources,
                            [&](int from) { return own_elements()[from]; });
      }
      if (has_indices) {
        store_items<kLanes>(row_start<std::int64_t>(indices, own_row_) + first, own, sources,
                            [](int from) { return from; });
      }
    }
  }

  __device__ void move_payload(const Rows& from, const Rows& to) const {
    const Place first = first_place(tiling_.store);
    if (first.row >= rows_) return;
    const std::int64_t from_row = from.offset(first_row_ + first.row);
    const std::int64_t to_row = to.offset(first_row_ + first.row);
    with_width(from.width, [&]<class T>(T) {
#pragma unroll 2
      for (int rank = first.column; rank < length_; rank += team_.size()) {
        const int column = source(first.row * tiling_.pitch, rank);
        to.elements<T>()[to_row + rank * to.step] =
            __ldg(from.elements<T>() + from_row + column * from.step);
      }
    });
  }

  __device__ std::int64_t first_row() const { return first_row_; }
  __device__ int rows() const { return rows_; }
  __device__ int team_size() const { return team_.size(); }

  /// This thread goes on from there in steps of the team's size.
  __device__ Place first_place(Walk walk) const {
    if (walk != Walk::across) return {own_row_, team_.rank};
    return {thread_index() & (tiling_.rows() - 1), thread_index() >> tiling_.row_bits};
  }

  /// Once sorted: the column of the element of this rank, in the row whose first slot is given.
  __device__ int source(int row_slot, int rank) const {
    return order().index_in(words_[row_slot + RowTeam::slot_of(rank)]);
  }
  __device__ Bits element(int row_slot, int column) const { return elements_[row_slot + column]; }

 private:
  static constexpr int kItems = RowTeam::kItems;
  static constexpr int kLanes = RowTeam::kLanes;

  __device__ Bits* own_elements() const { return elements_ + own_row_ * tiling_.pitch; }
  __device__ RowOrder<Bits, RowTeam> order() const {
    return {team_, own_elements(), own_row_ < rows_ ? length_ : 0};
  }
  template <class T>
  __device__ T* row_start(const Rows& rows, int row) const {
    return rows.elements<T>() + rows.offset(first_row_ + row);
  }

  /// Calls `visit(row's first slot, column, element of a, element of b)` for this thread's share.
  template <class A, class B, class Visit>
  __device__ void for_each(Walk walk, const Rows& a, const Rows& b, const Visit& visit) const {
    if (kLanes < kWarpSize && walk == Walk::packed) {
      A* const a_tile = a.elements<A>() + first_row_ * length_;
      B* const b_tile = b.elements<B>() + first_row_ * length_;
#pragma unroll 4
      for (unsigned i = threadIdx.x; i < static_cast<unsigned>(rows_ * length_); i += blockDim.x) {
        const auto row = static_cast<int>(__umulhi(i, tiling_.length_reciprocal));
        visit(row * tiling_.pitch, i - row * length_, a_tile + i, b_tile + i);
      }
      return;
    }
    const Place first = first_place(walk);
    if (first.row >= rows_) return;
    A* a_next = row_start<A>(a, first.row) + first.column * a.step;
    B* b_next = row_start<B>(b, first.row) + first.column * b.step;
#pragma unroll 4
    for (int column = first.column; column < length_; column += team_.size()) {
      visit(first.row * tiling_.pitch, column, a_next, b_next);
      a_next += team_.size() * a.step;
      b_next += team_.size() * b.step;
    }
  }

  const Rows& keys_;
  const Tiling& tiling_;
  std::int64_t first_row_;
  int rows_;
  int length_;
  Word* words_;
  Bits* elements_;
  RowTeam team_;
  int own_row_;
};

/// Registers bound this: a thread holds its keys and its words at once.
template <class RowTeam>
inline constexpr int kMaxTileThreads =
    RowTeam::kItems <= 16 ? kMaxBlockThreads : kMaxBlockThreads / 2;

}  // namespace gemcut::cuda
