// One worker's part in a scatter. It owns a part of the output, and makes that part's updates in
// order, so no sum depends on the number of workers.
#pragma once

#include <optional>

#include "core/scratch.h"
#include "cpu/scatter/direct.h"
#include "cpu/scatter/vector_kernels.h"
#include "cpu/workers.h"

namespace gemcut::cpu {

/// Some of a problem's updates.
struct Part {
  Loop<ScatterProblem::kOperands> loop;
  Offsets<ScatterProblem::kOperands> origin{};
  std::int64_t item_length;
};

/// What all workers share.
class ScatterPlan {
 public:
  ScatterPlan(const ScatterProblem& problem, const Context& context);

  /// Adds `count` updates of a line to a batch that has room. Throws at a bad index.
  template <int N>
  void append(Batch& batch, Offsets<N> start, const Offsets<N>& step, int count) const;
  /// The batch's targets count from `output`, and its sources from `source` unless there is one
  /// value.
  void apply(Batch& batch, std::byte* output, const std::byte* source, std::int64_t item_length,
             bool is_sparse) const;

  /// Makes a part's updates with no batch, in an output that starts `skipped` bytes into the
  /// problem's. Only for a plan that `is_direct`.
  void apply(const Part& part, std::byte* output, std::int64_t skipped, const Workers& alone) const;

  [[nodiscard]] bool is_direct() const { return direct_ != nullptr; }
  /// Whether any multiple of an item's size cuts a dense output between items.
  [[nodiscard]] bool is_tiled() const { return is_tiled_; }
  [[nodiscard]] const ScatterProblem& problem() const { return problem_; }
  [[nodiscard]] const ScatterKernels& kernels() const { return kernels_; }

 private:
  static constexpr int kMostRepeated = 1024;

  void apply_to(Updates updates) const;

  const ScatterProblem& problem_;
  const ScatterKernels& kernels_;
  UpdateTile direct_;
  Apply combine_ = nullptr;  ///< Null if items are only copied.
  bool is_tiled_;
  bool prefetches_;
  std::int64_t* frequencies_ = nullptr;
  std::optional<Scratch> scratch_;
  /// The one value, where there is one, as often as an item needs it.
  alignas(64) std::array<std::byte, kMostRepeated> repeated_;
};

class Owner {
 public:
  Owner(const ScatterPlan& plan, const Workers& workers) : plan_(plan), workers_(workers) {}

  /// Makes the updates whose targets lie in the window. `has_others` says whether some lie outside
  /// it.
  void update(const Part& part, Range window, bool has_others);

 private:
  template <class Visit>
  void for_each_batch(const Part& part, Range window, bool has_others, const Visit& visit) const;
  void update_in_float32(const Part& part, Range window, bool has_others);

  const ScatterPlan& plan_;
  const Workers& workers_;
  std::optional<Scratch> scratch_;
  std::byte* sums_ = nullptr;
  std::int64_t sums_bytes_ = 0;
};

/// Gives some bytes of the output their first contents.
void begin(const StartProblem& start, Range bytes);

}  // namespace gemcut::cpu
