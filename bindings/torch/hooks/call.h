// One call of a hooked overload, boxed, for those who log, time or check it.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>

#include <string>
#include <string_view>
#include <vector>

#include "operator.h"

namespace gemcut::torch_adapter {

using Results = std::vector<at::Tensor>;

/// The argument itself if it is a tensor, or the tensors in it if it is a list.
Results tensors_in(const c10::IValue& argument);

struct Call {
  const Operator& owner;
  Verdict verdict;
  Ties ties;
  const c10::OperatorHandle& handle;
  c10::DispatchKeySet keys;
  c10::Stack arguments;
  at::Tensor slack;  ///< The job's.

  [[nodiscard]] const std::vector<c10::Argument>& parameters() const {
    return handle.schema().arguments();
  }

  /// Null if the overload has no such parameter.
  [[nodiscard]] const c10::IValue* argument(std::string_view name) const;
  [[nodiscard]] bool writes_to(std::size_t place) const;
  [[nodiscard]] at::Device device() const;

  /// The shapes of the inputs, or of the output if there are no inputs: "float32[64, 1000]".
  [[nodiscard]] std::string shapes() const;
  /// The call in Python's syntax, with everything needed to repeat it except the data. `gemcut
  /// tune` reads this.
  [[nodiscard]] std::string text() const;
};

}  // namespace gemcut::torch_adapter
