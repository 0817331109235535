#include "call.h"

#include <array>
#include <charconv>

namespace gemcut::torch_adapter {
namespace {

std::string dtype_name(const at::Tensor& tensor) {
  return std::string(c10::getDtypeNames(tensor.scalar_type()).first);
}

std::string text_of(std::int64_t number) { return std::to_string(number); }
std::string text_of(const c10::IValue& value);

template <class T>
std::string text_of(c10::ArrayRef<T> list) {
  std::string text;
  for (const T& each : list) text += (text.empty() ? "" : ", ") + text_of(each);
  return "[" + text + "]";
}

std::string text_of(const c10::IValue& value) {
  if (value.isTensor() && value.toTensor().defined()) {
    const at::Tensor& tensor = value.toTensor();
    return "Tensor(dtype='" + dtype_name(tensor) + "', sizes=" + text_of(tensor.sizes()) +
           ", strides=" + text_of(tensor.strides()) + ", device='" + tensor.device().str() + "')";
  }
  if (value.isBool()) return value.toBool() ? "True" : "False";
  if (value.isInt()) return text_of(value.toInt());
  if (value.isList()) return text_of(value.toListRef());
  if (value.isDouble()) {
    std::array<char, 32> digits{};
    std::to_chars(digits.begin(), digits.end() - 1, value.toDouble());
    return digits.data();
  }
  if (!value.isString()) return "None";
  std::string text = "'";
  for (const char letter : value.toStringView())
    text += 'a' <= letter && letter <= 'z' ? letter : '?';
  return text + "'";
}

}  // namespace

Results tensors_in(const c10::IValue& argument) {
  Results tensors;
  for (const c10::IValue& each :
       argument.isList() ? argument.toListRef() : c10::ArrayRef(argument)) {
    if (each.isTensor() && each.toTensor().defined()) tensors.push_back(each.toTensor());
  }
  return tensors;
}

const c10::IValue* Call::argument(std::string_view name) const {
  const std::optional<int> place = handle.schema().argumentIndexWithName(name);
  return place ? &arguments[*place] : nullptr;
}

bool Call::writes_to(std::size_t place) const {
  const c10::AliasInfo* const alias = parameters()[place].alias_info();
  return alias != nullptr && alias->isWrite();
}

at::Device Call::device() const {
  for (const c10::IValue& each : arguments) {
    for (const at::Tensor& tensor : tensors_in(each)) {
      if (!tensor.is_cpu()) return tensor.device();
    }
  }
  return at::kCPU;
}

std::string Call::shapes() const {
  std::string text;
  for (std::size_t place = 0; place < arguments.size(); ++place) {
    if (!text.empty() && (parameters()[place].is_out() || writes_to(place))) continue;
    for (const at::Tensor& tensor : tensors_in(arguments[place])) {
      text += (text.empty() ? "" : ", ") + dtype_name(tensor) + text_of(tensor.sizes());
    }
  }
  return text;
}

std::string Call::text() const {
  const c10::FunctionSchema& schema = handle.schema();
  std::string text = schema.name().substr(schema.name().rfind(':') + 1) +
                     (schema.overload_name().empty() ? "" : ".") + schema.overload_name() + '(';
  for (std::size_t place = 0; place < arguments.size(); ++place) {
    text += (place > 0 ? ", " : "") + parameters()[place].name() + '=' + text_of(arguments[place]);
  }
  return text + ')';
}

}  // namespace gemcut::torch_adapter
