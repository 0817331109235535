#include "job.h"

#include <ATen/native/Resize.h>

#include "gemcut/detail/layout.h"
#include "gemcut/detail/ties.h"
#include "hook.h"
#include "loans.h"
#include "tensors.h"
#include "watch.h"

namespace gemcut::torch_adapter {
namespace {

/// A quick first test, so that most calls need not make views.
bool storages_meet(const at::Tensor& first, const at::Tensor& second) {
  const auto starts_before_end = [](const c10::Storage& one, const c10::Storage& other) {
    return reinterpret_cast<std::uintptr_t>(one.data()) <
           reinterpret_cast<std::uintptr_t>(other.data()) + other.nbytes();
  };
  return starts_before_end(first.storage(), second.storage()) &&
         starts_before_end(second.storage(), first.storage());
}

/// Resizing may spread the target over its whole storage, or move that.
bool collide(const at::Tensor& target, bool is_resized, const at::Tensor& other) {
  if (is_resized) return target.is_alias_of(other);
  return storages_meet(target, other) && detail::may_overlap(input_view(target), input_view(other));
}

bool are_one(const at::Tensor& first, const at::Tensor& second) {
  return first.const_data_ptr() == second.const_data_ptr() && first.dtype() == second.dtype() &&
         first.sizes() == second.sizes() && first.strides() == second.strides();
}

}  // namespace

Verdict Job::judge_targets(at::Device device, std::initializer_list<Form> forms) const {
  for (std::size_t i = 0; const Form& form : forms) {
    const at::Tensor& target = *targets_[i++];
    if (hook_.is_composite && (!is_plain(target) || needs_gradient(target))) return Verdict::layout;
    if (target.scalar_type() != form.dtype || target.device() != device) return Verdict::arguments;
    if (const Verdict verdict = judge_memory(target); verdict != Verdict::ours) return verdict;
  }
  for (std::size_t i = 0; const Form& form : forms) {
    const at::Tensor& target = *targets_[i];
    const bool is_resized = form.is_sized_late || target.sizes() != form.sizes;
    bool overlaps = !target.is_contiguous() && detail::may_overlap_itself(input_view(target));
    for (const at::Tensor* const input : inputs_) {
      overlaps |= collide(target, is_resized, *input) &&
                  (!is_elementwise || is_resized || !are_one(target, *input));
    }
    for (std::size_t other = 0; other < targets_.size(); ++other) {
      overlaps |= other != i && collide(target, is_resized, *targets_[other]);
    }
    if (overlaps) return Verdict::overlap;
    ++i;
  }
  return Verdict::ours;
}

void Job::prepare_results(at::Device device, std::initializer_list<Form> forms) {
  for (std::size_t i = 0;
       const auto& [sizes, dtype, strides, warns_of_resizing, is_sized_late] : forms) {
    if (is_sized_late) return;
    if (!has_targets()) {
      give(strides.empty() ? new_contiguous(sizes, dtype, device)
                           : new_tensor(sizes, strides, dtype, device));
      continue;
    }
    const at::Tensor& target = *targets_[i++];
    // A composite runs above the layer that tells autograd of the change.
    if (hook_.is_composite) target.unsafeGetTensorImpl()->bump_version();
    if (target.sizes() == sizes) continue;
    if (warns_of_resizing) {
      at::native::resize_output(target, sizes);
    } else {
      target.resize_(sizes);
    }
    if (!strides.empty()) target.as_strided_(sizes, strides);
    prefer_huge_pages(target);
  }
}

bool Job::has_open_bits(const Context& context) const {
  const detail::Lookalikes found = detail::find_lookalikes(input_view(result()), context);
  if (found.has_nan || ties == Ties::nans || (!found.has_zero && !found.has_negative_zero))
    return found.has_nan;
  const detail::Lookalikes given =
      detail::find_lookalikes(input_view(box_().front().toTensor()), context);
  return given.has_zero && given.has_negative_zero;
}

Verdict Job::take(at::Device device, std::initializer_list<Form> forms, Work work) {
  if (has_targets()) {
    const Verdict verdict = judge_targets(device, forms);
    if (verdict != Verdict::ours) return verdict;
  }
  // Finding ties on a GPU would mean waiting for it.
  const bool can_find_ties = device.is_cpu() && (finds_ties || ties < Ties::positions);
  if (ties != Ties::fixed && (is_for_stock_ || (is_strict_ && !can_find_ties)))
    return Verdict::strict;
  Verdict counted = Verdict::ours;
  const auto run = [&] {
    try {
      prepare_results(device, forms);
      const Loans loans(device);
      work(loans.context());
      if (must_match_stock() && !finds_ties && has_open_bits(loans.context()))
        stocks_share = Share::all;
    } catch (const Error& error) {
      if (error.kind() != Error::Kind::out_of_range) throw;
      results_.clear();
      return Verdict::arguments;
    }
    if (stocks_share == Share::some_rows) counted = Verdict::strict;
    if (stocks_share != Share::all) return Verdict::ours;
    results_.clear();
    return Verdict::strict;
  };
  const auto run_watched = [&] {
    Call call{*owner_, Verdict::ours, ties, *hook_.handle, keys_, box_()};
    const auto run_and_note = [&] {
      const Verdict verdict = run();
      call.verdict = counted;
      call.slack = slack;
      return verdict;
    };
    return watch_ours(call, run_and_note, results_);
  };
  const bool watches = is_watched();
  if (watches && this_thread.is_repeating) return run();
  Verdict verdict = Verdict::ours;
  try {
    verdict = watches ? run_watched() : run();
  } catch (...) {
    owner_->count(Verdict::ours);
    throw;
  }
  if (verdict == Verdict::ours) owner_->count(counted);
  if (verdict == Verdict::arguments && spares_targets && has_targets()) {
    try {
      rehearse_on_stock({*owner_, verdict, ties, *hook_.handle, keys_, box_()});
    } catch (...) {
      owner_->count(verdict);
      throw;
    }
  }
  return verdict;
}

}  // namespace gemcut::torch_adapter
