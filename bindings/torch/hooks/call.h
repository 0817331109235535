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

/// Those that an argument is or lists.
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

  /// Those of the inputs, or of the output if there are none: "float32[64, 1000]".
  [[nodiscard]] std::string shapes() const;
  /// All that it takes to repeat the call but the data, in Python's syntax. `gemcut tune` reads it.
  [[nodiscard]] std::string text() const;
};

}  // namespace gemcut::torch_adapter
