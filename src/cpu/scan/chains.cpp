// Each row or column is a chain that goes in order, so several are worked on at once. Other dtypes
// are converted a block at a time. Only integers, which have no order, are ever cut into pieces.

#include <array>
#include <numeric>

#include "core/variant.h"
#include "cpu/buffer.h"
#include "cpu/pointwise/vector_kernels.h"
#include "problems/scan.h"

namespace gemcut::cpu {
namespace {

constexpr std::int64_t kBlock = 1024;
/// Enough to hide the latency of an addition.
constexpr int kRowsAtOnce = 4;
constexpr std::int64_t kGrain = 16 << 10;

/// Totals are kept as `Total`, and elements are seen as `T`.
template <class T, class Total, class Step>
class Chains {
 public:
  Chains(const RunningProblem& problem, DType lanes, const Context& context)
      : problem_(problem),
        widen_(MapKernels::of(isa_for(context)).converting(problem.dtype, lanes)),
        narrow_(MapKernels::of(isa_for(context)).converting(lanes, problem.output_dtype)),
        workers_(
            Workers(context).at_most(problem.sheets * problem.length * problem.columns / kGrain)) {}

  void run_along() const {
    const std::int64_t length = problem_.length;
    workers_.run([&](int worker) {
      const Range rows = workers_.share(worker, problem_.sheets);
      std::int64_t row = rows.begin;
      for (const std::int64_t most = kBlock / length; most >= kRowsAtOnce && row < rows.end;
           row += most) {
        scan_short_rows(row * length, std::min(most, rows.end - row));
      }
      for (; std::is_floating_point_v<T> && row + kRowsAtOnce <= rows.end; row += kRowsAtOnce)
        scan_rows<kRowsAtOnce>(row * length, length, kStart);
      for (; std::is_floating_point_v<T> && row + 2 <= rows.end; row += 2)
        scan_rows<2>(row * length, length, kStart);
      for (; row < rows.end; ++row) scan_rows<1>(row * length, length, kStart);
    });
  }

  /// A first pass finds the totals before each piece.
  void run_in_pieces() const {
    const int count = workers_.size();
    const int pieces = std::max(count, 2);
    const std::int64_t length = problem_.length;
    const std::int64_t columns = problem_.columns;
    const auto bound = [&](int piece) {
      return length / pieces * piece + std::min<std::int64_t>(piece, length % pieces);
    };
    const Buffer<Total> parts(workers_, (pieces - 1) * count * columns);
    for (std::int64_t first = 0; first < problem_.sheets * length; first += length) {
      workers_.run([&](int worker) {
        for (int piece = 0; piece + 1 < pieces; ++piece) {
          const Range part = workers_.share(worker, bound(piece + 1) - bound(piece));
          fold((first + bound(piece) + part.begin) * columns, part.size() * columns,
               &parts[(piece * count + worker) * columns]);
        }
      });
      workers_.run([&](int worker) {
        for (int piece = worker; piece < pieces; piece += count) {
          Totals totals = starts();
          for (std::int64_t i = 0; i < piece * count * columns; ++i)
            totals[i % columns] = Step()(totals[i % columns], parts[i]);
          const std::int64_t rows = bound(piece + 1) - bound(piece);
          columns == 1 ? scan_rows<1>(first + bound(piece), rows, totals[0])
                       : scan_columns((first + bound(piece)) * columns, rows, columns, totals);
        }
      });
    }
  }

  void run_across() const {
    constexpr std::int64_t kLeastWidth = 16;
    const std::int64_t columns = problem_.columns;
    if (const std::int64_t most = kBlock / (problem_.length * columns);
        most >= kRowsAtOnce && columns < 8) {
      return workers_.run([&](int worker) {
        const Range sheets = workers_.share(worker, problem_.sheets);
        for (std::int64_t sheet = sheets.begin; sheet < sheets.end; sheet += most)
          scan_small_sheets(sheet, std::min(most, sheets.end - sheet));
      });
    }
    // Workers with narrower parts would mostly write to each other's cache lines.
    const std::int64_t most_parts = columns * size_of(problem_.output_dtype) / 256;
    const std::int64_t shares =
        std::min(ceil_div<std::int64_t>(workers_.size(), problem_.sheets), most_parts);
    // Two or three workers lose more by prefetching each other's parts than they gain.
    const std::int64_t parts = std::max(ceil_div(columns, kBlock), shares < 4 ? 1 : shares);
    const std::int64_t width = std::min(round_up(ceil_div(columns, parts), kLeastWidth), columns);
    const std::int64_t tiles = ceil_div(columns, width);
    const Workers busy = workers_.at_most(problem_.sheets * tiles);
    Dealer dealer(problem_.sheets * tiles, busy);
    busy.run([&](int worker) {
      Totals totals;
      dealer.drain(worker, [&](std::int64_t task) {
        const std::int64_t first = task % tiles * width;
        std::fill_n(totals.begin(), width, kStart);
        scan_columns(task / tiles * problem_.length * columns + first, problem_.length,
                     std::min(width, columns - first), totals);
      });
    });
  }

 private:
  static constexpr Total kStart = std::is_same_v<Step, std::plus<Total>> ? 0 : 1;

  using Totals = std::array<Total, kBlock>;

  static Totals starts() {
    Totals totals;
    totals.fill(kStart);
    return totals;
  }

  const T* read(std::int64_t first, std::int64_t count, T* buffer) const {
    const void* const own =
        static_cast<const std::byte*>(problem_.input) + first * size_of(problem_.dtype);
    if (widen_ == nullptr) return static_cast<const T*>(own);
    widen_(own, buffer, count);
    return buffer;
  }

  T* room(std::int64_t first, T* buffer) const {
    return narrow_ != nullptr ? buffer : static_cast<T*>(problem_.output) + first;
  }

  void write(std::int64_t first, std::int64_t count, const T* results) const {
    if (narrow_ != nullptr)
      narrow_(results,
              static_cast<std::byte*>(problem_.output) + first * size_of(problem_.output_dtype),
              count);
  }

  template <std::size_t Rows>
  static void advance(std::array<Total, Rows>& given, std::array<const T*, Rows> from,
                      std::array<T*, Rows> to, std::int64_t length) {
    std::array<Total, Rows> totals = given;
#pragma GCC unroll 2
    for (std::int64_t i = 0; i < length; ++i) {
#pragma GCC unroll 4
      for (std::size_t row = 0; row < Rows; ++row)
        to[row][i] = static_cast<T>(totals[row] = Step()(totals[row], from[row][i]));
    }
    given = totals;
  }

  /// The processor overlaps such short chains by itself.
  void scan_short_rows(std::int64_t first, std::int64_t rows) const {
    const std::int64_t length = problem_.length;
    std::array<T, kBlock> buffer;
    const T* const from = read(first, rows * length, buffer.data());
    T* const to = room(first, buffer.data());
    std::int64_t at = 0;
    for (; at + 2 * length <= rows * length; at += 2 * length) {
      std::array totals{kStart, kStart};
      advance<2>(totals, {from + at, from + at + length}, {to + at, to + at + length}, length);
    }
    std::array total{kStart};
    if (at < rows * length) advance<1>(total, {from + at}, {to + at}, length);
    write(first, rows * length, to);
  }

  /// Several are converted at once, since a call for each would be most of the work.
  void scan_small_sheets(std::int64_t sheet, std::int64_t count) const {
    const std::int64_t columns = problem_.columns;
    const std::int64_t size = problem_.length * columns;
    std::array<T, kBlock> buffer;
    const T* const from = read(sheet * size, count * size, buffer.data());
    T* const to = room(sheet * size, buffer.data());
    for (std::int64_t start = 0; start < count * size; start += size) {
      for (std::int64_t column = start; column < start + columns; ++column) {
        Total total = kStart;
        for (std::int64_t at = column; at < start + size; at += columns)
          to[at] = static_cast<T>(total = Step()(total, from[at]));
      }
    }
    write(sheet * size, count * size, to);
  }

  template <int Rows>
  void scan_rows(std::int64_t first, std::int64_t length, Total start) const {
    constexpr std::int64_t kTurn = kBlock / kRowsAtOnce;
    std::array<T, kBlock> buffer;
    std::array<Total, Rows> totals;
    totals.fill(start);
    for (std::int64_t done = 0; done < length; done += kTurn) {
      const std::int64_t count = std::min(kTurn, length - done);
      std::array<const T*, Rows> from;
      std::array<T*, Rows> to;
      for (int row = 0; row < Rows; ++row) {
        from[row] = read(first + row * length + done, count, &buffer[row * kTurn]);
        to[row] = room(first + row * length + done, &buffer[row * kTurn]);
      }
      advance<Rows>(totals, from, to, count);
      for (int row = 0; row < Rows; ++row) write(first + row * length + done, count, to[row]);
    }
  }

  /// Whole rows, so that each of a block's places stays with one column.
  void fold(std::int64_t first, std::int64_t size, Total* of_columns) const {
    const std::int64_t columns = problem_.columns;
    const std::int64_t most = kBlock / columns * columns;
    std::array<T, kBlock> buffer;
    Totals totals = starts();
    for (std::int64_t done = 0; done < size; done += most) {
      const std::int64_t count = std::min(most, size - done);
      const T* const from = read(first + done, count, buffer.data());
      for (std::int64_t i = 0; i < count; ++i) totals[i] = Step()(totals[i], from[i]);
    }
    for (std::int64_t i = most - 1; i >= columns; --i)
      totals[i - columns] = Step()(totals[i - columns], totals[i]);
    std::copy_n(totals.begin(), columns, of_columns);
  }

  /// Totals in memory would make each row wait for a store, so a few are kept in registers.
  template <int Width = 2>
  static void advance_columns(Totals& given, const T* from, T* to, std::int64_t count,
                              std::int64_t width) {
    if constexpr (Width < 8) {
      if (width != Width) return advance_columns<Width + 1>(given, from, to, count, width);
      std::array<Total, Width> totals;
      std::copy_n(given.begin(), Width, totals.begin());
      for (std::int64_t at = 0; at < count; at += Width) {
#pragma GCC unroll 8
        for (int i = 0; i < Width; ++i)
          to[at + i] = static_cast<T>(totals[i] = Step()(totals[i], from[at + i]));
      }
      std::ranges::copy(totals, given.begin());
    } else {
      for (std::int64_t at = 0; at < count; at += width) {
        GEMCUT_INDEPENDENT_STEPS
        for (std::int64_t i = 0; i < width; ++i)
          to[at + i] = static_cast<T>(given[i] = Step()(given[i], from[at + i]));
      }
    }
  }

  void scan_columns(std::int64_t first, std::int64_t length, std::int64_t width,
                    Totals& totals) const {
    constexpr std::int64_t kRowsAhead = 8;
    const std::int64_t columns = problem_.columns;
    std::array<T, kBlock> buffer;
    const std::int64_t most = width == columns ? kBlock / width : 1;
    for (std::int64_t row = 0; row < length; row += most, first += most * columns) {
      const std::int64_t count = std::min(most, length - row) * width;
      // Parts of rows are too short for the processor to see what comes next.
      for (std::int64_t i = 0;
           width < columns && row + kRowsAhead < length && i < std::min<std::int64_t>(width, 64);
           i += 8) {
        __builtin_prefetch(static_cast<const std::byte*>(problem_.input) +
                           (first + kRowsAhead * columns + i) * size_of(problem_.dtype));
        __builtin_prefetch(static_cast<std::byte*>(problem_.output) +
                               (first + kRowsAhead * columns + i) * size_of(problem_.output_dtype),
                           1);
      }
      const T* const from = read(first, count, buffer.data());
      T* const to = room(first, buffer.data());
      advance_columns(totals, from, to, count, width);
      write(first, count, to);
    }
  }

  const RunningProblem& problem_;
  Convert widen_;
  Convert narrow_;
  Workers workers_;
};

template <class Use>
void with_chains(const RunningProblem& problem, const Context& context, const Use& use) {
  const auto in = [&]<class T, class Total>(T, Total, DType lanes) {
    // NOLINTBEGIN(modernize-use-transparent-functors): both operands must become totals first.
    problem.is_product ? use(Chains<T, Total, std::multiplies<Total>>(problem, lanes, context))
                       : use(Chains<T, Total, std::plus<Total>>(problem, lanes, context));
    // NOLINTEND(modernize-use-transparent-functors)
  };
  if (!is_float(problem.dtype)) return in(std::uint64_t{}, std::uint64_t{}, DType::int64);
  if (problem.dtype == DType::float64) return in(0.0, 0.0, DType::float64);
  problem.dtype == DType::float32 ? in(0.0F, 0.0, DType::float32) : in(0.0F, 0.0F, DType::float32);
}

void scan_whole(const RunningProblem& problem, const Context& context) {
  with_chains(problem, context, [&](const auto& chains) {
    problem.columns > 1 ? chains.run_across() : chains.run_along();
  });
}

void scan_in_pieces(const RunningProblem& problem, const Context& context) {
  if (Workers(context).size() == 1) return scan_whole(problem, context);
  with_chains(problem, context, [](const auto& chains) { chains.run_in_pieces(); });
}

constexpr auto kVariants = std::to_array<Variant<RunningProblem>>({
    {.name = "pieces",
     .supports =
         [](const RunningProblem& problem) {
           return problem.columns <= kBlock && !is_float(problem.dtype);
         },
     .suits =
         [](const RunningProblem& problem) {
           return problem.sheets == 1 && problem.columns <= 256 &&
                  problem.length * problem.columns >= 16 * kGrain;
         },
     .run = scan_in_pieces},
    {.name = "chains", .run = scan_whole},
});

}  // namespace

template <>
Variants<RunningProblem> variants() {
  return kVariants;
}

}  // namespace gemcut::cpu
