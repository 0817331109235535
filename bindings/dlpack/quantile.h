// quantile, median and their nan forms. The kernels take one axis, so several are merged: by
// strides, or else in a copy.
#pragma once

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <cmath>
#include <limits>

#include "call.h"
#include "gemcut/detail/layout.h"
#include "gemcut/detail/quantile.h"
#include "gemcut/select.h"
#include "gemcut/triangle.h"

namespace gemcut::dlpack::select_family {

using AxisChoice = std::optional<std::variant<std::int64_t, std::vector<std::int64_t>>>;

inline Axes checked_axes(const Array& input, const AxisChoice& choice) {
  if (!choice) return input.all_axes();
  if (const auto* const axis = std::get_if<0>(&*choice)) {
    return Axes{1} << input.checked_axis(*axis) & input.all_axes();
  }
  Axes axes = 0;
  for (const std::int64_t axis : std::get<1>(*choice)) {
    const Axes bit = Axes{1} << input.checked_axis(axis);
    if ((axes & bit) != 0) fail(PyExc_ValueError, input.op, "an axis is repeated");
    axes |= bit;
  }
  return axes & input.all_axes();
}

inline Interpolation checked_interpolation(std::string_view op, std::string_view name) {
  if (const auto interpolation = detail::interpolation_named(name)) return *interpolation;
  fail(PyExc_ValueError, op, "method must be linear, lower, higher, nearest or midpoint");
}

/// The input as rows along a new first dimension, which holds the elements of `axes` in any order.
class MergedAxes {
 public:
  MergedAxes(Call& call, const Array& input, Axes axes) : input_(input), axes_(axes) {
    const View merged(input.data, input.dtype(), without(input.sizes, ~axes),
                      without(input.strides, ~axes), input.device());
    length_ = merged.element_count();
    const std::optional<std::int64_t> step = detail::even_spacing(merged);
    step_ = step.value_or(0);
    if (!step) copy_ = call.values(input, input.sizes);
  }

  [[nodiscard]] View rows(const Context& context) const {
    const Dims batch = without(input_.sizes, axes_);
    const Dims sizes = inserted(batch, 0, length_);
    if (!copy_) {
      return {input_.data, input_.dtype(), sizes,
              inserted(without(input_.strides, axes_), 0, step_), input_.device()};
    }
    Dims strides = input_.strides;
    std::int64_t stride = 1;
    for (const Axes part : {axes_, ~axes_}) {
      for (int dim = input_.rank() - 1; dim >= 0; --dim) {
        if ((part >> dim & 1) != 0)
          strides[dim] = std::exchange(stride, stride * input_.sizes[dim]);
      }
    }
    // A triangle that keeps everything is a copy between any two layouts.
    gemcut::triu(input_.view(),
                 {copy_->data, input_.dtype(), input_.sizes, strides, input_.device()},
                 {.diagonal = std::numeric_limits<std::int64_t>::min()}, context);
    return {copy_->data, input_.dtype(), sizes, inserted(without(strides, axes_), 0, 1),
            input_.device()};
  }

 private:
  const Array& input_;
  Axes axes_;
  std::int64_t length_ = 1;
  std::int64_t step_ = 0;
  std::optional<Result> copy_;
};

/// `q`: a number, a sequence or an array. For float32 input it is rounded to that, as in PyTorch.
class Fractions {
 public:
  Fractions(Call& call, nb::handle q, const Array& input)
      : op_(input.op), rounds_(input.dtype() == DType::float32) {
    const bool is_on_gpu = input.device().kind == Device::Kind::cuda;
    const auto dtype = [&] {
      return input.library->description.attr("dtype")(rounds_ ? "float32" : "float64");
    };
    if (Library::of(q) != nullptr || (nb::hasattr(q, "__array__") && nb::hasattr(q, "__len__"))) {
      const Array array = call.take(q, "q", Use::copied);
      if (array.rank() > 1) array.refuse(PyExc_ValueError, "must have at most one dimension");
      is_listed_ = array.rank() == 1;
      if (is_on_gpu) {
        const bool suits =
            rounds_ ? array.dtype() == DType::float32 : array.dtype() >= DType::float16;
        array_ = suits ? array : call.converted(array.object, "q", dtype(), input);
        return;
      }
      add_all(array);
    } else if (nb::isinstance<nb::sequence>(q) && !nb::isinstance<nb::str>(q)) {
      is_listed_ = true;
      for (const nb::handle each : q) add(each);
      if (is_on_gpu) array_ = call.converted(nb::cast(numbers_), "q", dtype(), input);
    } else {
      add(q);
    }
  }

  [[nodiscard]] bool is_listed() const { return is_listed_; }
  [[nodiscard]] std::int64_t count() const {
    return array_ ? array_->view().element_count() : std::ssize(numbers_);
  }

  void select(const View& rows, const View& values, const QuantileOptions& options, bool takes_mean,
              const Context& context) const {
    std::optional<View> q;
    if (is_listed_ || array_) q = array_ ? array_->view() : View(numbers_.data(), {count()});
    detail::quantile(rows,
                     {.q = q ? &*q : nullptr,
                      .single_q = q ? 0 : numbers_[0],
                      .values = &values,
                      .takes_mean = takes_mean},
                     options, context);
  }

 private:
  void add(nb::handle fraction) {
    double number = 0;
    if (!nb::try_cast(fraction, number)) {
      fail(PyExc_TypeError, op_, "q must be a number, a sequence of numbers or an array");
    }
    add(number);
  }

  void add_all(const Array& array) {
    const View view = array.view();
    for (std::int64_t i = 0; i < view.element_count(); ++i) {
      const std::int64_t offset = i * view.strides()[0];
      if (view.dtype() == DType::float64) {
        add(static_cast<const double*>(view.data())[offset]);
      } else if (view.dtype() == DType::float32) {
        add(static_cast<const float*>(view.data())[offset]);
      } else {
        add(is_listed_ ? array.object[nb::int_(i)] : array.object);
      }
    }
  }

  void add(double number) {
    if (std::isnan(number) || number < 0 || number > 1)
      fail(PyExc_ValueError, op_, "q must be in [0, 1]");
    numbers_.push_back(rounds_ ? static_cast<float>(number) : number);
  }

  std::string_view op_;
  bool rounds_;
  bool is_listed_ = false;
  std::vector<double> numbers_;
  std::optional<Array> array_;
};

inline nb::object find_quantiles(Call& call, const Array& input, nb::handle q,
                                 const AxisChoice& axis, bool keepdims,
                                 const QuantileOptions& options, bool takes_mean) {
  if (input.dtype() < DType::float16) input.refuse_dtype("which is not floating-point");
  const Axes axes = checked_axes(input, axis);
  for (int dim = 0; dim < input.rank(); ++dim) {
    if ((axes >> dim & 1) != 0 && input.sizes[dim] == 0) input.refuse(PyExc_ValueError, "is empty");
  }
  const Fractions fractions(call, q, input);
  const MergedAxes merged(call, input, axes);

  const Dims batch = without(input.sizes, axes);
  const Dims sizes = keepdims ? reduced(input.sizes, axes) : batch;
  Result values =
      call.values(input, fractions.is_listed() ? inserted(sizes, 0, fractions.count()) : sizes);
  call.expect_elements(fractions.count());
  call.run([&](const Context& context) {
    fractions.select(merged.rows(context), values.view_as(inserted(batch, 0, fractions.count())),
                     options, takes_mean, context);
  });
  return values.publish();
}

template <bool SkipsNan>
nb::object quantile(nb::handle x, nb::handle q, const AxisChoice& axis, bool keepdims,
                    std::string_view method) {
  Call call(SkipsNan ? "nanquantile" : "quantile");
  const Array input = call.take(x, "x", Use::copied);
  return find_quantiles(
      call, input, q, axis, keepdims,
      {.dim = 0, .interpolation = checked_interpolation(input.op, method), .skip_nan = SkipsNan},
      false);
}

/// As in NumPy, it is the mean of the two middle elements, and that of integers is a float64.
template <bool SkipsNan>
nb::object median(nb::handle x, const AxisChoice& axis, bool keepdims) {
  Call call(SkipsNan ? "nanmedian" : "median");
  Array input = call.take(x, "x", Use::copied);
  if (input.dtype() < DType::float16) {
    input = call.converted(input.object, "x", input.library->description.attr("dtype")("float64"),
                           input);
  }
  return find_quantiles(call, input, nb::float_(0.5), axis, keepdims,
                        {.dim = 0, .interpolation = Interpolation::midpoint, .skip_nan = SkipsNan},
                        true);
}

}  // namespace gemcut::dlpack::select_family
