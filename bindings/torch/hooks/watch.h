// The slow way through a hook, taken while calls are profiled, logged, timed or checked.
#pragma once

#include <ATen/record_function.h>
#include <c10/util/FunctionRef.h>

#include "call.h"

namespace gemcut::torch_adapter {

inline bool is_watched() {
  return settings.checks.load(std::memory_order_relaxed) ||
         settings.is_observed.load(std::memory_order_relaxed) ||
         at::getStepCallbacksUnlessEmpty(at::RecordScope::FUNCTION);
}

/// `results` are the new tensors that `run` leaves. If it declines after all, no observer is told.
Verdict watch_ours(const Call& call, c10::function_ref<Verdict()> run,
                   const c10::SmallVectorImpl<at::Tensor>& results);
void watch_stock(const Call& call, c10::function_ref<void()> run);

/// Gives stock copies of what the call writes, so that its error leaves those as they are.
void rehearse_on_stock(const Call& call);

}  // namespace gemcut::torch_adapter
