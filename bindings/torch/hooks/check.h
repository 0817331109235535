// Runs stock's kernel on a call that ours has run, and says what differs.
#pragma once

#include <ATen/Context.h>
#include <ATen/core/Generator.h>
#include <ATen/core/grad_mode.h>

#include <algorithm>
#include <mutex>
#include <optional>
#include <string>

#include "call.h"
#include "compare.h"

namespace gemcut::torch_adapter {

/// Only the GPU's allocator has a type of error for it.
inline bool is_out_of_memory(const c10::Error& error) {
  return dynamic_cast<const c10::OutOfMemoryError*>(&error) != nullptr ||
         error.msg().find("DefaultCPUAllocator") != std::string::npos;
}

class Check {
 public:
  /// Copies what our kernel is about to change, for stock to work on.
  explicit Check(const Call& call) : call_(call), stack_(call.arguments) {
    const at::NoGradGuard no_grad;
    for (std::size_t place = 0; place < stack_.size(); ++place) {
      c10::IValue& argument = stack_[place];
      if (call.parameters()[place].name() == "generator") {
        copy_generator(argument);
      } else if (argument.isTensor() && argument.toTensor().defined()) {
        argument = stand_in(argument.toTensor(), place);
      }
    }
  }

  /// Empty if there is none, and absent if there is no memory to find out.
  std::optional<std::string> difference_from(const Results& ours) {
    const at::NoGradGuard no_grad;
    const at::Tensor our_state = state_of(generator_);
    try {
      call_.handle.redispatchBoxed(call_.keys, &stack_);  // Our hook passes it on.
      if (our_state.defined() && !our_state.equal(state_of(generator_copy_))) {
        return "the generator is left in another state";
      }
      if (!written_.empty()) return difference(call_, written_, written_copies_, false);
      Results stocks;
      for (const c10::IValue& result : stack_) stocks.push_back(result.toTensor());
      return difference(call_, ours, stocks, !ours.front().requires_grad());
    } catch (const c10::Error& error) {
      if (is_out_of_memory(error)) return std::nullopt;
      return "stock raises an error: " + error.msg().substr(0, error.msg().find('\n'));
    }
  }

 private:
  at::Tensor stand_in(const at::Tensor& tensor, std::size_t place) {
    if (!call_.writes_to(place)) {
      // Stock's median reads out of bounds along a dimension of stride 0.
      const bool is_median = call_.owner.name.ends_with("median");
      return is_median && std::ranges::count(tensor.strides(), 0) > 0 ? tensor.clone() : tensor;
    }
    written_.push_back(tensor);
    // Resizing an empty tensor gives no second warning.
    return written_copies_.emplace_back(call_.parameters()[place].is_out() ? tensor.new_empty({0})
                                                                           : tensor.clone());
  }

  void copy_generator(c10::IValue& argument) {
    if (!argument.isNone()) generator_ = argument.toGenerator();
    if (!generator_.defined()) generator_ = at::globalContext().defaultGenerator(call_.device());
    const std::scoped_lock lock(generator_.mutex());
    generator_copy_ = generator_.clone();
    argument = generator_copy_;
  }

  static at::Tensor state_of(at::Generator& generator) {
    if (!generator.defined()) return {};
    const std::scoped_lock lock(generator.mutex());
    return generator.get_state();
  }

  const Call& call_;
  c10::Stack stack_;
  Results written_;
  Results written_copies_;
  at::Generator generator_;
  at::Generator generator_copy_;
};

}  // namespace gemcut::torch_adapter
