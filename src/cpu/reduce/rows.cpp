// The row-wise skeleton. A chunk is folded while it is in the cache, with as many passes as that
// takes, and chunks are merged in float64. So a reduction reads memory once, and a rewrite twice
// only if its rows outgrow the cache.
//
// `along` gives a vector to one row, and `across` gives each of its lanes to another row.

#include <array>

#include "core/variant.h"
#include "cpu/reduce/window.h"

namespace gemcut::cpu {
namespace {

using enum RowwiseProblem::Operand;

/// Elements that make a thread worth waking.
constexpr std::int64_t kGrain = 16 << 10;

FoldedRows folded_in(double* numbers, std::int64_t rows) {
  return {numbers, numbers + rows, numbers + 2 * rows};
}

class RowWorker {
 public:
  RowWorker(const RowwiseProblem& problem, const RowTiling& tiling, Isa isa, Allocator& allocator)
      : problem_(problem),
        tiling_(tiling),
        kernels_(RowKernels::of(RowWindow::strip_dtype(problem, kInput), problem.lanes, isa)),
        input_(problem, tiling, kInput, problem.input, problem.dtype, isa),
        output_(problem, tiling, kOutput, problem.output, problem.output_dtype, isa),
        weight_(problem, tiling, kAffine, problem.weight, problem.affine_dtype, isa),
        bias_(problem, tiling, kAffine, problem.bias, problem.affine_dtype, isa),
        results_(problem.result_dtype, DType::float64, isa),
        room_(round_up(tiling.most_rows, kLeastStrip) | kLeastStrip),
        scratch_(allocator, [&](Scratch::Cutter& cutter) {
          for (RowWindow* const each : {&input_, &output_, &weight_, &bias_})
            each->take_buffer(cutter);
          numbers_ = cutter.take<double>(kArrays * room_);
          // A row of one chunk has one center, so its exponentials are needed only once.
          if (problem.recipe.finish == Finish::softmax && tiling.chunks == 1)
            terms_ = input_.take_strips(cutter);
        }) {
    std::fill_n(numbers_, kArrays * room_, 0);
  }

  void do_tile(std::int64_t tile) {
    const Range rows = tiling_.rows_of(tile);
    finish(rows, true, [&](std::int64_t piece) {
      const FoldedRows folded = piece == 0 ? totals() : folded_in(numbers_ + 3 * room_, room_);
      fold(rows, piece, folded);
      return folded;
    });
    // The last chunks are the likeliest to be in the cache still.
    for (std::int64_t piece = tiling_.pieces - 1; piece >= 0; --piece) rewrite(rows, piece);
  }

  void fold(Range rows, std::int64_t piece, FoldedRows folded) {
    const FoldedRows more = folded_in(numbers_ + 6 * room_, room_);
    const Range chunks = tiling_.chunks_of(piece);
    const std::int64_t first = tiling_.start_of(chunks.begin);
    for (std::int64_t chunk = chunks.begin; chunk < chunks.end; ++chunk) {
      const Cell cell = cell_of(rows, chunk);
      kernels_.fold(problem_.recipe, cell.sizes(tiling_.walks_across, input_.after(cell)),
                    input_.read(cell), terms_, chunk == chunks.begin ? folded : more);
      if (chunk > chunks.begin)
        merge(rows, folded, cell.elements.begin - first, more, cell.elements.size());
    }
  }

  /// Merges what `folded_of(piece)` gives, and works out the outcomes.
  template <class FoldedOf>
  void finish(Range rows, bool writes_results, const FoldedOf& folded_of) {
    for (std::int64_t piece = 0; piece < tiling_.pieces; ++piece) {
      const FoldedRows folded = folded_of(piece);
      const Range chunks = tiling_.chunks_of(piece);
      const std::int64_t first = tiling_.start_of(chunks.begin);
      if (piece > 0) {
        merge(rows, totals(), first, folded, tiling_.start_of(chunks.end) - first);
      } else if (folded.sums != totals().sums) {
        std::copy_n(folded.centers, rows.size(), totals().centers);
        std::copy_n(folded.sums, rows.size(), totals().sums);
        std::copy_n(folded.squares, rows.size(), totals().squares);
      }
    }
    kernels_.finish(problem_.recipe, static_cast<int>(rows.size()), totals(),
                    static_cast<double>(problem_.elements.count), outcomes());
    if (!writes_results) return;
    write(problem_.results, rows, outcomes().results);
    write(problem_.others, rows, outcomes().others);
  }

  void rewrite(Range rows, std::int64_t piece) {
    if (problem_.output == nullptr) return;
    const Range chunks = tiling_.chunks_of(piece);
    for (std::int64_t chunk = chunks.begin; chunk < chunks.end; ++chunk) {
      const Cell cell = cell_of(rows, chunk);
      const bool has_terms = terms_.data != nullptr;
      kernels_.rewrite(has_terms ? Finish::quotient : problem_.recipe.finish,
                       cell.sizes(tiling_.walks_across, output_.after(cell)), outcomes(),
                       has_terms ? terms_ : input_.read(cell), weight_.read(cell), bias_.read(cell),
                       output_.room_for(cell));
      output_.write(cell);
    }
  }

 private:
  /// Three sets of folded rows, and the outcomes.
  static constexpr int kArrays = 15;

  [[nodiscard]] FoldedRows totals() const { return folded_in(numbers_, room_); }
  [[nodiscard]] RowOutcomes outcomes() const {
    double* const first = numbers_ + 9 * room_;
    return {first,
            first + room_,
            first + 2 * room_,
            first + 3 * room_,
            first + 4 * room_,
            first + 5 * room_};
  }

  [[nodiscard]] Cell cell_of(Range rows, std::int64_t chunk) const {
    return Cell::of(problem_, rows, {tiling_.start_of(chunk), tiling_.start_of(chunk + 1)});
  }

  void merge(Range rows, FoldedRows into, std::int64_t count, FoldedRows more,
             std::int64_t more_count) const {
    kernels_.merge(problem_.recipe.fold, static_cast<int>(rows.size()), into,
                   static_cast<double>(count), more, static_cast<double>(more_count));
  }

  void write(void* array, Range rows, const double* numbers) const {
    if (array == nullptr) return;
    problem_.rows.for_each_line(rows.begin, rows.size(), [&](auto done, auto start, auto run) {
      results_.write(
          static_cast<std::byte*>(array) + start[kResult] * size_of(problem_.result_dtype),
          {run, problem_.rows.axes[0].step[kResult], 1, 0}, numbers + done, run);
    });
  }

  const RowwiseProblem& problem_;
  const RowTiling& tiling_;
  const RowKernels& kernels_;
  RowWindow input_;
  RowWindow output_;
  RowWindow weight_;
  RowWindow bias_;
  Stager results_;
  std::int64_t room_;
  double* numbers_ = nullptr;
  Strips terms_;
  Scratch scratch_;
};

void walk_rows(const RowwiseProblem& problem, bool walks_across, const Context& context) {
  const RowTiling tiling(problem, walks_across);
  const Fold fold = problem.recipe.fold;
  int weight = has_center(fold) ? 3 : 1;
  if (fold == Fold::exponentials) weight = 8;
  const std::int64_t cost = weight * problem.rows.count * (problem.elements.count + 4);
  const Workers workers = Workers(context).at_most(cost / kGrain / 2);
  const auto share_out = [&](std::int64_t tasks, const auto& work) {
    const Workers busy = workers.at_most(tasks);
    Dealer dealer(tasks, busy);
    busy.run([&](int number) {
      RowWorker worker(problem, tiling, isa_for(context), workers.allocator());
      dealer.drain(number, [&](std::int64_t task) { work(worker, task); });
    });
  };
  const std::int64_t tiles = tiling.tiles;
  const std::int64_t pieces = tiling.pieces;
  if (pieces == 1 || tiles % workers.size() == 0 || tiles >= 8 * workers.size())
    return share_out(tiles, [](RowWorker& worker, std::int64_t tile) { worker.do_tile(tile); });

  const std::int64_t room =
      walks_across ? round_up(tiling.most_rows, kLeastStrip) : tiling.most_rows;
  double* numbers = nullptr;
  const Scratch scratch(workers.allocator(), [&](Scratch::Cutter& cutter) {
    numbers = cutter.take<double>(3 * room * tiles * pieces);
  });
  const auto folded_of = [&](std::int64_t task) {
    return folded_in(numbers + 3 * room * task, room);
  };
  share_out(tiles * pieces, [&](RowWorker& worker, std::int64_t task) {
    worker.fold(tiling.rows_of(task / pieces), task % pieces, folded_of(task));
  });
  // Each worker that rewrites part of a tile merges its pieces for itself.
  const std::int64_t parts =
      problem.output != nullptr ? std::min<std::int64_t>(workers.size(), pieces) : 1;
  share_out(tiles * parts, [&](RowWorker& worker, std::int64_t task) {
    const std::int64_t tile = task / parts;
    const std::int64_t part = task % parts;
    const Range rows = tiling.rows_of(tile);
    worker.finish(rows, part == 0,
                  [&](std::int64_t piece) { return folded_of(tile * pieces + piece); });
    for (std::int64_t piece = part * pieces / parts; piece < (part + 1) * pieces / parts; ++piece)
      worker.rewrite(rows, piece);
  });
}

bool has_short_rows(const RowwiseProblem& problem) { return problem.elements.count < kLeastAlong; }

/// An invariant problem's walk may depend on the rows' size alone.
constexpr auto kVariants = std::to_array<Variant<RowwiseProblem>>({
    {.name = "across",
     .supports =
         [](const auto& problem) { return has_short_rows(problem) || !problem.is_invariant; },
     .suits =
         [](const auto& problem) {
           const auto& run = problem.rows.axes[0];
           return has_short_rows(problem) || (run.size >= kLeastStrip && run.step[kInput] == 1 &&
                                              problem.elements.axes[0].step[kInput] != 1);
         },
     .run = [](const auto& problem, const auto& context) { walk_rows(problem, true, context); }},
    {.name = "along",
     .supports = [](const auto& problem) { return !has_short_rows(problem); },
     .run = [](const auto& problem, const auto& context) { walk_rows(problem, false, context); }},
});

}  // namespace

template <>
Variants<RowwiseProblem> variants() {
  return kVariants;
}

}  // namespace gemcut::cpu
