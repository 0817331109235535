// Runs stock's kernel on a call that ours has run, and says what differs.
#pragma once

#include <ATen/Context.h>
#include <ATen/core/Generator.h>
#include <ATen/core/grad_mode.h>

#include <algorithm>
#include <mutex>
#include <optional>
#include <string>

#include "accuracy.h"
#include "call.h"
#include "compare.h"
#include "tensors.h"

namespace gemcut::torch_adapter {

struct Finding {
  std::string difference;  ///< Empty if there is none.
  bool ties_differ = false;
};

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

  /// Absent if there is no memory to find out. Our hook must be passing calls on to stock.
  std::optional<Finding> compare_with(const Results& results) {
    if (call_.ties == Ties::updates && !call_.slack.defined()) return std::nullopt;
    const at::NoGradGuard no_grad;
    const at::Tensor our_state = state_of(generator_);
    try {
      const c10::Stack returned = call_again();
      if (our_state.defined() && !our_state.equal(state_of(generator_copy_))) {
        return Finding{"the generator is left in another state"};
      }
      const Results& ours = written_.empty() ? results : written_;
      Results stocks = written_copies_;
      for (std::size_t i = stocks.size(); i < ours.size(); ++i)
        stocks.push_back(returned[i].toTensor());
      if (call_.ties == Ties::rounding) return Finding{inaccuracy(ours, stocks)};
      Finding found{difference(call_, ours, stocks, written_.empty())};
      found.ties_differ =
          found.difference.empty() && call_.ties != Ties::fixed && differ_in_ties(ours, stocks);
      return found;
    } catch (const c10::Error& error) {
      if (is_out_of_memory(error)) return std::nullopt;
      return Finding{"stock raises an error: " + error.msg().substr(0, error.msg().find('\n'))};
    }
  }

  /// Repeats the call on the copies, with whichever kernel the hook then chooses.
  void run_again() const {
    const at::NoGradGuard no_grad;
    static_cast<void>(call_again());
  }

 private:
  [[nodiscard]] c10::Stack call_again() const {
    c10::Stack stack = stack_;
    call_.handle.redispatchBoxed(call_.keys, &stack);
    return stack;
  }

  /// Stock's results in float64. With `takes_magnitudes`, the inputs are replaced by their absolute
  /// values.
  [[nodiscard]] c10::Stack call_widely(bool takes_magnitudes) const {
    // `_grouped_mm` has no float64 kernel.
    const at::ScalarType wide = call_.owner.name == "_grouped_mm" ? at::kFloat : at::kDouble;
    c10::Stack stack = stack_;
    for (std::size_t place = 0; place < stack.size(); ++place) {
      c10::IValue& argument = stack[place];
      const std::string& name = call_.parameters()[place].name();
      if (name == "half_to_float") argument = false;
      // The default of `rms_norm` depends on the dtype.
      if (name == "eps" && argument.isNone() && stack_[0].toTensor().scalar_type() != at::kDouble)
        argument = double{FLT_EPSILON};
      if (name == "dtype" && !argument.isNone()) argument = wide;
      if (!argument.isTensor() || !argument.toTensor().defined() ||
          !argument.toTensor().is_floating_point())
        continue;
      const at::Tensor own = argument.toTensor().to(wide);
      argument = takes_magnitudes && !name.ends_with("mask") ? own.abs() : own;
      if (call_.writes_to(place)) argument = own.new_empty({0});
    }
    call_.handle.redispatchBoxed(call_.keys, &stack);
    return stack;
  }

  [[nodiscard]] std::string inaccuracy(const Results& ours, const Results& stocks) const {
    const c10::Stack exact = call_widely(false);
    for (std::size_t i = 0; i < ours.size(); ++i) {
      std::string found = difference_in_form(ours[i], stocks[i], written_.empty());
      // A few results may all be small by cancellation, so their terms give the scale. So may
      // the means that a norm keeps for its gradient, if its rows are alike.
      const bool may_cancel =
          ours[i].numel() < kLeastPool || (i == 1 && call_.owner.name.ends_with("_norm"));
      const at::Tensor scale = may_cancel ? call_widely(true)[i].toTensor() : at::Tensor();
      if (found.empty())
        found = shortfall_in_accuracy(ours[i], stocks[i], exact[i].toTensor(), scale,
                                      call_.owner.name.ends_with("attention"),
                                      stack_[0].toTensor().numel());
      if (!found.empty()) return c10::str("result ", i, " ", found);
    }
    return "";
  }

  /// Such as `x` in `mul(x, y, out=x)`.
  [[nodiscard]] bool shares_written_memory(const at::Tensor& input) const {
    for (std::size_t place = 0; place < call_.arguments.size(); ++place) {
      const c10::IValue& other = call_.arguments[place];
      if (call_.writes_to(place) && other.isTensor() && other.toTensor().is_alias_of(input))
        return true;
    }
    return false;
  }

  at::Tensor stand_in(const at::Tensor& tensor, std::size_t place) {
    if (!call_.writes_to(place)) {
      if (shares_written_memory(tensor)) return tensor.clone();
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
