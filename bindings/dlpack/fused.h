// The kernels of the PyTorch operators in gemcut/fused.py, which makes their outputs. Compound
// arguments are the named tuples of gemcut/_fused/parts.py, whose fields are read in their order.
#pragma once

#include "call.h"
#include "gemcut/fused.h"

namespace gemcut::dlpack::fused_family {

class Fields {
 public:
  Fields(Call& call, nb::handle tuple) : call_(call), tuple_(tuple) {}

  nb::handle next() {
    PyObject* const field = PyTuple_GetItem(tuple_.ptr(), place_++);
    if (field == nullptr) throw nb::python_error();
    return field;
  }

  template <class T>
  T number() {
    if constexpr (std::is_enum_v<T>) {
      return static_cast<T>(nb::cast<std::uint8_t>(next()));
    } else {
      return nb::cast<T>(next());
    }
  }

  /// `read` takes the fields of a field that is itself a tuple.
  template <class Read>
  auto part(const Read& read) {
    return read(Fields(call_, next()));
  }

  template <class Read>
  auto optional_part(const Read& read) -> std::optional<decltype(part(read))> {
    const nb::handle field = next();
    if (field.is_none()) return {};
    return read(Fields(call_, field));
  }

  View view() { return call_.view_of(next()); }
  std::optional<View> optional_view() { return view_if_given(call_, next()); }

  static std::optional<View> view_if_given(Call& call, nb::handle tensor) {
    return tensor.is_none() ? std::nullopt : std::optional(call.view_of(tensor));
  }

 private:
  Call& call_;
  nb::handle tuple_;
  Py_ssize_t place_ = 0;
};

inline Norm norm_from(Fields fields) {
  return {fields.number<bool>(), fields.number<float>(), fields.optional_view(),
          fields.optional_view(), fields.number<float>()};
}

/// A view along one dimension, whose size must be `whole`.
inline View sliced(const View& view, int dim, std::int64_t begin, std::int64_t end,
                   std::int64_t whole) {
  if (dim < 0 || view.sizes()[dim] != whole || begin < 0 || end > whole)
    throw Error(Error::Kind::invalid_argument, "the weights' sizes don't fit each other");
  Dims sizes = view.sizes();
  sizes[dim] = end - begin;
  return {
      static_cast<std::byte*>(view.data()) + begin * view.strides()[dim] * size_of(view.dtype()),
      view.dtype(), sizes, view.strides(), view.device()};
}

/// Each row of a packed matrix ends with 16 bytes that begin with its scale.
inline View scales_in(const View& packed) {
  constexpr std::int64_t kTail = 16;
  const int last = packed.rank() - 1;
  const std::int64_t pitch = packed.sizes()[last];
  const View tail = sliced(packed, last, pitch - kTail, pitch, pitch);
  Dims strides = without(tail.strides(), Axes{1} << last);
  for (int dim = 0; dim < last; ++dim) {
    if (tail.strides()[last] != 1 || strides[dim] % 4 != 0)
      throw Error(Error::Kind::invalid_argument, "a packed matrix must be contiguous");
    strides[dim] /= 4;
  }
  return {tail.data(), DType::float32, without(tail.sizes(), Axes{1} << last), strides,
          tail.device()};
}

inline Weights weights_from(Fields fields) {
  Weights weights{fields.view(), fields.optional_view()};
  View& matrix = weights.matrix;
  const auto outputs = fields.number<std::int64_t>();
  const auto inputs = fields.number<std::int64_t>();
  const auto begin = fields.number<std::int64_t>();
  const auto end = fields.number<std::int64_t>();
  const int last = matrix.rank() - 1;
  if (fields.number<bool>() && last > 0) {
    Dims sizes = matrix.sizes();
    Dims strides = matrix.strides();
    std::swap(sizes[last - 1], sizes[last]);
    std::swap(strides[last - 1], strides[last]);
    matrix = {matrix.data(), matrix.dtype(), sizes, strides, matrix.device()};
  }
  matrix = sliced(matrix, last - 1, begin, end, outputs);
  if (weights.bias) weights.bias = sliced(*weights.bias, last - 1, begin, end, outputs);
  if (matrix.dtype() == DType::int8) {
    weights.scales = scales_in(matrix);
    matrix = sliced(matrix, last, 0, inputs, matrix.sizes()[last]);
  }
  return weights;
}

inline KeyValueCache cache_from(Fields fields) {
  return {fields.view(), fields.view(), fields.number<std::int64_t>()};
}

inline RouteOptions routing_from(Fields fields) {
  return {fields.number<Scoring>(),      fields.optional_view(),
          fields.number<std::int64_t>(), fields.number<std::int64_t>(),
          fields.number<std::int64_t>(), fields.number<bool>(),
          fields.number<float>()};
}

/// Defines a function of a tensor and further arguments. `work(call, the tensor's view, their
/// fields)` reads those, and runs the call.
template <class Work>
void define(nb::module_& module, const char* name, const char* title, Work work,
            bool is_observed = true) {
  module.def(name, [=](nb::handle first, const nb::args& others) {
    Call call(title, is_observed);
    const View input = call.take(first, "the input").view();
    return work(call, input, Fields(call, others));
  });
}

inline void define_in(nb::module_& module) {
  define(module, "_add_and_norm", "fused.norm", [](Call& call, const View& input, Fields fields) {
    const Norm norm = fields.part(norm_from);
    const std::optional<View> residual = fields.optional_view();
    const View output = fields.view();
    const ResidualOptions options{residual, fields.optional_view()};
    call.run([&](const Context& context) { add_and_norm(input, norm, output, options, context); });
  });
  define(module, "_rotate", "fused.rotary", [](Call& call, const View& input, Fields fields) {
    const View cosines = fields.view();
    const View sines = fields.view();
    const auto pairs = fields.number<RotaryPairs>();
    const View output = fields.view();
    call.run(
        [&](const Context& context) { rotate(input, cosines, sines, pairs, output, context); });
  });
  define(module, "_activate_and_multiply", "fused.gate",
         [](Call& call, const View& gates, Fields fields) {
           const View values = fields.view();
           const auto activation = fields.number<Activation>();
           const View output = fields.view();
           call.run([&](const Context& context) {
             activate_and_multiply(gates, values, activation, output, context);
           });
         });
  define(module, "_project", "fused.project", [](Call& call, const View& input, Fields fields) {
    const nb::handle weights = fields.next();
    Fields each(call, weights);
    Fields outputs(call, fields.next());
    const ProjectOptions options{.is_invariant = fields.number<bool>()};
    std::vector<Projection> projections;
    for (std::size_t i = nb::len(weights); i > 0; --i)
      projections.push_back({each.part(weights_from), outputs.view()});
    call.run([&](const Context& context) { project(input, projections, options, context); });
  });
  define(module, "_append_and_attend", "fused.attend",
         [](Call& call, const View& queries, Fields fields) {
           const View keys = fields.view();
           const View values = fields.view();
           const KeyValueCache cache = fields.part(cache_from);
           AttentionOptions options{.mask = fields.optional_view()};
           options.scale = fields.number<float>();
           options.cap = fields.number<float>();
           options.is_causal = fields.number<bool>();
           options.is_invariant = fields.number<bool>();
           const View output = fields.view();
           call.run([&](const Context& context) {
             append_and_attend(queries, keys, values, cache, output, options, context);
           });
         });
  define(module, "_route", "fused.route", [](Call& call, const View& logits, Fields fields) {
    const RouteOptions options = fields.part(routing_from);
    const View choices = fields.view();
    const View shares = fields.view();
    call.run([&](const Context& context) { route(logits, choices, shares, options, context); });
  });
  define(module, "_mix_experts", "fused.experts", [](Call& call, const View& input, Fields fields) {
    const Experts experts{fields.part(weights_from), fields.part(weights_from),
                          fields.part(weights_from), fields.number<Activation>()};
    const View choices = fields.view();
    const View shares = fields.view();
    const ProjectOptions options{.is_invariant = fields.number<bool>()};
    const View output = fields.view();
    call.run([&](const Context& context) {
      mix_experts(input, experts, choices, shares, output, options, context);
    });
  });
}

}  // namespace gemcut::dlpack::fused_family
