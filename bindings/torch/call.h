// One call of a hooked overload, boxed, for those who log, time or check it.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>

#include <array>
#include <charconv>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

#include "operator.h"

namespace gemcut::torch_adapter {

using Results = std::vector<at::Tensor>;

struct Call {
  const Operator& owner;
  Verdict verdict;
  Ties ties;
  const c10::SafeKernelFunction& stock;
  c10::DispatchKeySet keys;
  c10::Stack arguments;

  [[nodiscard]] const std::vector<c10::Argument>& parameters() const {
    return stock.opHandle().schema().arguments();
  }

  /// Null if the overload has no such parameter.
  [[nodiscard]] const c10::IValue* argument(std::string_view name) const {
    const std::optional<int> place = stock.opHandle().schema().argumentIndexWithName(name);
    return place ? &arguments[*place] : nullptr;
  }

  [[nodiscard]] bool writes_to(std::size_t place) const {
    const c10::AliasInfo* const alias = parameters()[place].alias_info();
    return alias != nullptr && alias->isWrite();
  }

  [[nodiscard]] at::Device device() const {
    for (const c10::IValue& each : arguments) {
      if (each.isTensor() && each.toTensor().defined()) return each.toTensor().device();
    }
    return at::kCPU;
  }

  /// Those of the inputs, or of the output if there are none: "float32[64, 1000]".
  [[nodiscard]] std::string shapes() const {
    std::ostringstream text;
    for (std::size_t place = 0; place < arguments.size(); ++place) {
      if (!arguments[place].isTensor() || !arguments[place].toTensor().defined()) continue;
      const bool is_first = text.view().empty();
      if (!is_first && (parameters()[place].is_out() || writes_to(place))) continue;
      const at::Tensor& tensor = arguments[place].toTensor();
      text << (is_first ? "" : ", ") << c10::getDtypeNames(tensor.scalar_type()).first;
      print(text, tensor.sizes());
    }
    return text.str();
  }

  /// All that it takes to repeat the call but the data, in Python's syntax. `gemcut tune` reads it.
  [[nodiscard]] std::string text() const {
    const c10::FunctionSchema& schema = stock.opHandle().schema();
    std::ostringstream text;
    text << schema.name().substr(schema.name().rfind(':') + 1)
         << (schema.overload_name().empty() ? "" : ".") << schema.overload_name() << '(';
    for (std::size_t place = 0; place < arguments.size(); ++place) {
      text << (place > 0 ? ", " : "") << parameters()[place].name() << '=';
      print(text, arguments[place]);
    }
    text << ')';
    return text.str();
  }

 private:
  /// Streams would group digits as the program's locale says.
  static void print(std::ostream& text, at::IntArrayRef numbers) {
    text << '[';
    for (std::size_t i = 0; i < numbers.size(); ++i) {
      text << (i > 0 ? ", " : "") << std::to_string(numbers[i]);
    }
    text << ']';
  }

  static void print(std::ostream& text, const c10::IValue& value) {
    if (value.isTensor() && value.toTensor().defined()) {
      const at::Tensor& tensor = value.toTensor();
      text << "Tensor(dtype='" << c10::getDtypeNames(tensor.scalar_type()).first << "', sizes=";
      print(text, tensor.sizes());
      text << ", strides=";
      print(text, tensor.strides());
      text << ", device='" << tensor.device() << "')";
    } else if (value.isBool()) {
      text << (value.toBool() ? "True" : "False");
    } else if (value.isInt()) {
      text << std::to_string(value.toInt());
    } else if (value.isIntList()) {
      print(text, at::IntArrayRef(value.toDimVector()));
    } else if (value.isDouble()) {
      std::array<char, 32> digits{};
      std::to_chars(digits.begin(), digits.end() - 1, value.toDouble());
      text << digits.data();
    } else if (value.isString()) {
      text << '\'';
      for (const char letter : value.toStringView()) {
        text << ('a' <= letter && letter <= 'z' ? letter : '?');
      }
      text << '\'';
    } else {
      text << "None";
    }
  }
};

}  // namespace gemcut::torch_adapter
