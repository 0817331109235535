#include "probe.h"

#include <ATen/Context.h>
#include <c10/core/impl/LocalDispatchKeySet.h>

#include "compare.h"
#include "tensors.h"

namespace gemcut::torch_adapter {
namespace {

std::vector<at::Tensor> run_trial(Probe::Trial trial, const at::Tensor& like, Caller caller) {
  at::Generator generator = at::globalContext().defaultGenerator(like.device()).clone();
  generator.set_current_seed(1);
  const Scoped on_that_side(this_thread.caller, caller);
  std::vector<at::Tensor> results = trial(like.options(), generator);
  results.push_back(generator.get_state());
  return results;
}

}  // namespace

Verdict Probe::judge(const at::Tensor& like, Trial trial) {
  std::atomic<Finding>& finding =
      findings_[like.is_cuda() ? 1 : 0].at(static_cast<int>(like.scalar_type()));
  if (finding == Finding::none) {
    if (this_thread.is_probing) return Verdict::ours;
    if (is_being_captured(like)) return Verdict::capture;
    // No mode or transform of the program's may see it.
    const c10::impl::ForceDispatchKeyGuard plain(
        c10::default_included_set, c10::default_excluded_set | c10::autograd_dispatch_keyset);
    const Scoped probing(this_thread.is_probing, true);
    const Scoped uncounted(this_thread.is_repeating, true);
    const auto agree = [](const at::Tensor& ours, const at::Tensor& stocks) {
      return difference_in_form(ours, stocks, true).empty() &&
             !mismatches(ours, stocks, Ties::fixed).any().item<bool>();
    };
    try {
      finding = std::ranges::equal(run_trial(trial, like, Caller::program),
                                   run_trial(trial, like, Caller::gemcut), agree)
                    ? Finding::agrees
                    : Finding::differs;
    } catch (const c10::Error& error) {
      if (is_out_of_memory(error)) return Verdict::version;
      finding = Finding::differs;
    }
  }
  return finding == Finding::agrees ? Verdict::ours : Verdict::version;
}

at::Tensor trial_numbers(at::IntArrayRef sizes, at::TensorOptions options,
                         const at::Generator& generator) {
  const Scoped on_stock(this_thread.caller, Caller::gemcut);
  const at::Tensor numbers =
      new_contiguous(sizes, at::kDouble, options.device()).uniform_(-10, 10, generator);
  const at::ScalarType dtype = options.dtype().toScalarType();
  return (at::isFloatingType(dtype)
              ? numbers
              : numbers.mul(numbers).add_(1).mul_(numbers.sign()).to(at::kLong))
      .to(dtype);
}

}  // namespace gemcut::torch_adapter
