// One call, as a plan sees it. A plan is a function of a job and of an operator's inputs. It
// returns its reason to decline, or hands its work to `take`. It changes nothing before that, and
// serves the functional, in-place and `out=` forms alike, since the job makes or checks the
// results.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/boxing/BoxedKernel.h>
#include <ATen/core/stack.h>
#include <c10/util/FunctionRef.h>

#include <initializer_list>

#include "gemcut/context.h"
#include "operator.h"

namespace gemcut::torch_adapter {

/// What a result must be.
struct Form {
  at::IntArrayRef sizes;
  at::ScalarType dtype;
  /// The strides of a new result, or of an `out=` that is resized. Empty means contiguous.
  at::IntArrayRef strides = {};  // NOLINT(readability-redundant-member-init): GCC warns otherwise.
  bool warns_of_resizing = true;
  /// If so, the one result is made by `Job::size_result`, once the work knows its sizes.
  bool is_sized_late = false;

  static Form sized_late(at::ScalarType dtype) { return {.dtype = dtype, .is_sized_late = true}; }
};

/// How much of a call's results strict mode has left to stock.
enum class Share : std::uint8_t { none, some_rows, all };

class Job {
 public:
  using Work = c10::function_ref<void(const Context&)>;

  /// Set before `take`.
  Ties ties = Ties::fixed;
  /// Also set before `take`. If true, the work itself looks for ties when it `must_match_stock`,
  /// and sets `stocks_share`. If false, such a call is declined when ties could change an index. It
  /// is also declined when the results turn out to have a NaN, or a zero that could have either
  /// sign.
  bool finds_ties = false;
  Share stocks_share = Share::none;
  /// Whether stock must raise its error for a bad index without writing to the targets.
  bool spares_targets = false;
  /// Whether a target may be one of the inputs, element for element.
  bool is_elementwise = false;
  /// With `Ties::updates`, the work sets this for check mode: how far each element of the result
  /// may be from stock's.
  at::Tensor slack;

  [[nodiscard]] bool is_strict() const { return is_strict_; }
  [[nodiscard]] bool must_match_stock() const { return ties != Ties::fixed && is_strict_; }

  /// Declines if an `out=` doesn't fit its form or overlaps an input, or if the ties forbid the
  /// call. Otherwise it makes or resizes the results, and does the work with PyTorch's threads,
  /// memory and stream. With no forms, the work gives its own results or changes its input in
  /// place. An index that the work finds out of range also declines the call, so that stock raises
  /// its error.
  Verdict take(at::Device device, std::initializer_list<Form> forms, Work work);

  const at::Tensor& size_result(at::Device device, const Form& form) {
    prepare_results(device, {form});
    return result();
  }

  /// Whether the caller has brought the results, with `out=` or in place.
  [[nodiscard]] bool has_targets() const { return !targets_.empty(); }
  [[nodiscard]] bool is_in_place() const { return is_in_place_; }
  [[nodiscard]] const at::Tensor& result(std::size_t number = 0) const {
    return has_targets() ? *targets_[number] : results_[number];
  }
  const at::Tensor& give(at::Tensor result) { return results_.emplace_back(std::move(result)); }

 private:
  template <class Schema, class Plan>
  friend class Kernel;
  friend struct Hook;

  Job(const Hook& hook, c10::DispatchKeySet keys, c10::function_ref<c10::Stack()> box)
      : hook_(hook), keys_(keys), box_(box) {}

  [[nodiscard]] Verdict judge_targets(at::Device device, std::initializer_list<Form> forms) const;
  [[nodiscard]] bool has_open_bits(const Context& context) const;
  void prepare_results(at::Device device, std::initializer_list<Form> forms);

  const Hook& hook_;
  c10::DispatchKeySet keys_;
  c10::function_ref<c10::Stack()> box_;
  Operator* owner_ = nullptr;
  bool is_for_stock_ = false;
  bool is_left_ = false;  ///< Because stock is as quick.
  bool is_strict_ = settings.is_strict.load(std::memory_order_relaxed) && !this_thread.is_probing;
  bool is_in_place_ = false;
  c10::SmallVector<const at::Tensor*, 4> inputs_;  ///< Listed only if there are targets.
  c10::SmallVector<at::Tensor*, 2> targets_;
  c10::SmallVector<at::Tensor, 3> results_;
};

}  // namespace gemcut::torch_adapter
