// The operands of an elementwise call, with stock's type promotion.
#pragma once

#include <ATen/EmptyTensor.h>
#include <ATen/ExpandUtils.h>
#include <ATen/native/TypeProperties.h>

#include "gemcut/detail/ties.h"
#include "hooks/job.h"
#include "hooks/layouts.h"
#include "hooks/tensors.h"

namespace gemcut::torch_adapter::pointwise_family {

inline bool is_host_number(const at::Tensor& tensor) {
  return tensor.dim() == 0 && tensor.is_cpu();
}

/// What stock does with a number that a 16-bit float can't hold.
enum class Inexact : std::uint8_t { varies, is_rounded, stays_float };

/// A tensor, or a number on the host.
class Operand {
 public:
  // NOLINTBEGIN(misc-explicit-constructor): either stands for an operand.
  Operand(const at::Tensor& tensor) : tensor_(&tensor), is_number_(is_host_number(tensor)) {}
  Operand(const at::Scalar& number) : scalar_(&number), is_number_(true) {}
  // NOLINTEND(misc-explicit-constructor)

  [[nodiscard]] bool is_number() const { return is_number_; }
  /// Null for a `Scalar`.
  [[nodiscard]] const at::Tensor* tensor() const { return tensor_; }

  [[nodiscard]] at::native::ResultTypeState joined(const at::native::ResultTypeState& state) const {
    return tensor_ != nullptr ? at::native::update_result_type_state(*tensor_, state)
                              : at::native::update_result_type_state(*scalar_, state);
  }

  [[nodiscard]] Verdict judge() const {
    if (tensor_ != nullptr) return judge_common_dtype(*tensor_);
    return scalar_->isComplex() || scalar_->isSymbolic() || scalar_->type() == at::kUInt64
               ? Verdict::dtype
               : Verdict::ours;
  }

  /// Our kernels convert an operand straight to the type that they compute in, where stock first
  /// converts it to the common dtype. This declines if that could give another value.
  Verdict convert_to(at::ScalarType dtype, Inexact inexact) {
    if (!is_number_) {
      const at::ScalarType own = tensor_->scalar_type();
      const bool is_exact = own == dtype || (c10::promoteTypes(own, dtype) == dtype &&
                                             (!is_half(dtype) || tensor_->element_size() == 1));
      return is_exact ? Verdict::ours : Verdict::dtype;
    }
    const at::Scalar number = value();
    const auto as = [&]<class T>(T) {
      return number.isFloatingPoint() ? static_cast<T>(number.toDouble())
                                      : static_cast<T>(number.toLong());
    };
    if (dtype == at::kDouble) return hold(as(0.0));
    if (at::isFloatingType(dtype)) {
      const float own = as(0.0F);
      if (dtype == at::kFloat) return hold(own);
      const float rounded = dtype == at::kHalf ? float{at::Half(own)} : float{at::BFloat16(own)};
      if (rounded == number.toDouble() || inexact == Inexact::stays_float) return hold(own);
      // Versions differ in whether they round by way of float32.
      return inexact == Inexact::is_rounded && std::isfinite(rounded) &&
                     (own == number.toDouble() ||
                      std::countr_zero(std::bit_cast<std::uint32_t>(own)) < 12)
                 ? hold(rounded)
                 : Verdict::dtype;
    }
    const std::int64_t own = number.toLong();
    if (dtype == at::kLong) return hold(own);
    const int bits = 8 * static_cast<int>(c10::elementSize(dtype));
    if (dtype == at::kByte || dtype == at::kBool)
      return own >> bits == 0 ? hold(static_cast<std::uint8_t>(own)) : Verdict::arguments;
    return (own ^ own >> 63) >> (bits - 1) == 0 ? hold(static_cast<std::int32_t>(own))
                                                : Verdict::arguments;
  }

  /// Stock's loop sometimes gets a substitute for an operand, and the result's strides follow that.
  /// On the CPU it is a dense copy in the common dtype. In a comparison, a `Scalar` becomes a
  /// tensor. This returns a tensor with the substitute's layout, or an undefined one.
  [[nodiscard]] at::Tensor stand_in(at::ScalarType dtype, bool compares) const {
    if (tensor_ == nullptr) {
      static const auto* const number = new at::Tensor(at::detail::empty_meta({}, at::kLong));
      return compares ? *number : at::Tensor();
    }
    if (tensor_->scalar_type() == dtype || !tensor_->is_cpu() ||
        tensor_->is_non_overlapping_and_dense())
      return {};
    return at::detail::empty_strided_meta(
        tensor_->sizes(), at::infer_dense_strides(tensor_->sizes(), tensor_->strides()), dtype);
  }

  [[nodiscard]] at::Scalar value() const {
    if (scalar_ != nullptr) return *scalar_;
    if (tensor_->scalar_type() == at::kLong)
      return *static_cast<const std::int64_t*>(tensor_->const_data_ptr());
    return tensor_->scalar_type() == at::kDouble
               ? *static_cast<const double*>(tensor_->const_data_ptr())
               : tensor_->item();
  }

  [[nodiscard]] View view() const {
    return is_number_ ? View(static_cast<const void*>(&bits_), dtype_, dims_for({}), dims_for({}))
                      : input_view(*tensor_);
  }

 private:
  template <class T>
  Verdict hold(T number) {
    std::memcpy(&bits_, &number, sizeof(T));
    dtype_ = dtype_of<T>();
    return Verdict::ours;
  }

  const at::Tensor* tensor_ = nullptr;
  const at::Scalar* scalar_ = nullptr;
  bool is_number_;
  std::uint64_t bits_ = 0;
  DType dtype_ = DType::uint8;
};

class Operands {
 public:
  Operands(std::initializer_list<Operand> operands) : all_(operands) {}

  Operand& operator[](int number) { return all_[number]; }
  /// An operand that is on the call's device.
  [[nodiscard]] const at::Tensor& leader() const { return *leader_; }
  [[nodiscard]] at::ScalarType dtype() const { return dtype_; }

  Verdict promote() {
    at::native::ResultTypeState state;
    for (const Operand& each : all_) {
      GEMCUT_REQUIRE(each.judge());
      state = each.joined(state);
      if (each.is_number()) continue;
      const at::Tensor& tensor = *each.tensor();
      if (leader_ == nullptr) {
        leader_ = &tensor;
        sizes_ = tensor.sizes();
      } else if (tensor.device() != leader_->device() ||
                 !at::are_expandable(sizes_, tensor.sizes())) {
        return Verdict::arguments;
      } else if (tensor.sizes() != at::IntArrayRef(sizes_)) {
        sizes_ = at::infer_size_dimvector(sizes_, tensor.sizes());
      }
    }
    dtype_ = at::native::result_type(state);
    return leader_ != nullptr ? Verdict::ours : Verdict::arguments;
  }

  /// A true division of integers gives floats.
  void promote_to_floats() {
    if (!at::isFloatingType(dtype_)) dtype_ = c10::get_default_dtype_as_scalartype();
  }

  /// `ties` says what is unspecified in a floating result on the CPU.
  Verdict take(Job& job, bool gives_bools, Ties ties, Inexact inexact,
               c10::function_ref<void(const View&, const Context&)> work) {
    c10::SmallVector<const at::Tensor*, 3> tensors;
    std::array<at::Tensor, 3> stand_ins;
    for (Operand& each : all_) {
      GEMCUT_REQUIRE(each.convert_to(dtype_, inexact));
      const at::Tensor& stand_in = stand_ins[tensors.size()] = each.stand_in(dtype_, gives_bools);
      if (stand_in.defined() || each.tensor() != nullptr)
        tensors.push_back(stand_in.defined() ? &stand_in : each.tensor());
    }
    if (job.is_in_place() && job.result().sizes() != at::IntArrayRef(sizes_))
      return Verdict::arguments;
    job.is_elementwise = true;
    if (!gives_bools && at::isFloatingType(dtype_) && (leader_->is_cpu() || ties == Ties::bits))
      job.ties = ties;
    // Once the target is overwritten, stock could not redo the call.
    if (job.must_match_stock() && job.has_targets()) return Verdict::strict;
    job.finds_ties = job.ties == Ties::bits;
    return job.take(
        leader_->device(),
        {{sizes_, gives_bools ? at::kBool : dtype_, strides_of_elementwise(sizes_, tensors)}},
        [&](const Context& context) {
          work(output_view(job.result()), context);
          if (job.finds_ties && job.must_match_stock() && has_open_extremes(job.result(), context))
            job.stocks_share = Share::all;
        });
  }

 private:
  [[nodiscard]] bool has_open_extremes(const at::Tensor& result, const Context& context) const {
    const detail::Lookalikes found = detail::find_lookalikes(input_view(result), context);
    if (found.has_nan || (!found.has_zero && !found.has_negative_zero)) return found.has_nan;
    return std::ranges::any_of(all_, [&](const Operand& each) {
      const View view = each.view();
      return view.dtype() >= DType::float16 &&
             detail::find_lookalikes(view, context).has_negative_zero;
    });
  }

  c10::SmallVector<Operand, 3> all_;
  const at::Tensor* leader_ = nullptr;
  at::DimVector sizes_;
  at::ScalarType dtype_ = at::ScalarType::Undefined;
};

}  // namespace gemcut::torch_adapter::pointwise_family
