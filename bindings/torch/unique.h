// unique and unique_consecutive, whose results are made once their size is known.
#pragma once

#include <ATen/ops/_unique2_ops.h>
#include <ATen/ops/_unique_ops.h>
#include <ATen/ops/unique_consecutive_ops.h>
#include <ATen/ops/unique_dim_consecutive_ops.h>
#include <ATen/ops/unique_dim_ops.h>

#include "gemcut/sets.h"
#include "hook.h"
#include "tensors.h"

namespace gemcut::torch_adapter::sets_family {

inline Operator unique{.name = "unique"};
inline Operator unique_consecutive{.name = "unique_consecutive"};

/// Values, inverse and counts; those that weren't asked for are empty.
using UniqueResults = std::tuple<at::Tensor, at::Tensor, at::Tensor>;

struct UniqueCall {
  const at::Tensor& input;
  std::optional<std::int64_t> dim;
  bool is_consecutive = false;
  bool wants_inverse = false;
  bool wants_counts = false;

  [[nodiscard]] Verdict judge() const {
    if (dim && (input.dim() == 0 || !has_dim(input, *dim) || input.numel() == 0))
      return Verdict::arguments;
    if (const Verdict verdict = judge_tensor(input); verdict != Verdict::ours) return verdict;
    return is_being_captured(input) ? Verdict::capture : Verdict::ours;
  }

  [[nodiscard]] Ties ties() const {
    if (!input.is_floating_point()) return Ties::fixed;
    return dim || is_consecutive ? Ties::bits : Ties::nan_entries;
  }

  [[nodiscard]] UniqueResults run() const {
    // With a dim, stock's CPU kernel gives all three, and so does what torch.compile expects of it.
    const bool gives_all = dim && input.is_cpu();
    const auto numbers = [&](at::IntArrayRef sizes) {
      return new_contiguous(sizes, at::kLong, input.device());
    };
    at::Tensor values;
    at::Tensor inverse;
    at::Tensor counts;
    UniqueOutputs outputs{
        .values = [&](std::int64_t count) { return output_view(values = make_values(count)); }};
    if (wants_counts || gives_all) {
      outputs.counts = [&](std::int64_t count) { return output_view(counts = numbers(count)); };
    } else {
      counts = numbers(0);
    }
    if (wants_inverse || gives_all || (input.is_cuda() && input.numel() == 0)) {
      inverse = dim ? numbers(input.size(*dim)) : numbers(input.sizes());
      outputs.inverse = output_view(inverse);
    } else {
      inverse = numbers(0);
    }
    (is_consecutive ? gemcut::unique_consecutive : gemcut::unique)(input_view(input), outputs,
                                                                   {.dim = std::optional<int>(dim)},
                                                                   Loans(input.device()).context());
    return {std::move(values), std::move(inverse), std::move(counts)};
  }

 private:
  /// On the CPU, the dimension of slices is the outermost in memory.
  [[nodiscard]] at::Tensor make_values(std::int64_t count) const {
    if (!dim) return new_contiguous(count, input.scalar_type(), input.device());
    const std::int64_t axis = c10::maybe_wrap_dim(*dim, input.dim());
    at::DimVector sizes(input.sizes());
    sizes[axis] = count;
    if (input.is_cuda()) return new_contiguous(sizes, input.scalar_type(), input.device());
    sizes.erase(sizes.begin() + axis);
    sizes.insert(sizes.begin(), count);
    at::DimVector strides = c10::contiguous_strides(sizes);
    for (at::DimVector* const dims : {&sizes, &strides}) {
      std::rotate(dims->begin(), dims->begin() + 1, dims->begin() + axis + 1);
    }
    return new_tensor(sizes, strides, input.scalar_type(), input.device());
  }
};

/// `Form::call` turns an overload's arguments into a call.
template <class Form>
struct Unique {
  static Verdict judge(const auto&... arguments) { return Form::call(arguments...).judge(); }
  static Ties ties(const auto&... arguments) { return Form::call(arguments...).ties(); }
  static auto run(const auto&... arguments) { return Form::call(arguments...).run(); }
};

struct Sorted {
  static UniqueCall call(const at::Tensor& input, bool /*sorted*/, bool inverse,
                         bool counts = false) {
    return {.input = input, .wants_inverse = inverse, .wants_counts = counts};
  }
  static UniqueCall call(const at::Tensor& input, std::int64_t dim, bool /*sorted*/, bool inverse,
                         bool counts) {
    return {.input = input, .dim = dim, .wants_inverse = inverse, .wants_counts = counts};
  }
};

struct UniqueWithoutCounts : Unique<Sorted> {
  static std::tuple<at::Tensor, at::Tensor> run(const at::Tensor& input, bool sorted,
                                                bool inverse) {
    auto [values, numbers, counts] = Sorted::call(input, sorted, inverse).run();
    return {std::move(values), std::move(numbers)};
  }
};

struct Consecutive {
  static UniqueCall call(const at::Tensor& input, bool inverse, bool counts,
                         std::optional<std::int64_t> dim) {
    if (input.dim() == 1 && dim == 0) dim.reset();
    return {input, dim, true, inverse, counts};
  }
  static UniqueCall call(const at::Tensor& input, std::int64_t dim, bool inverse, bool counts) {
    return {input, dim, true, inverse, counts};
  }
};

inline void register_unique(Registrar& registrar) {
  registrar.on_devices<at::_ops::_unique, unique, UniqueWithoutCounts>();
  registrar.on_devices<at::_ops::_unique2, unique, Unique<Sorted>>();
  registrar.on_devices<at::_ops::unique_dim, unique, Unique<Sorted>>();
  registrar.on_devices<at::_ops::unique_consecutive, unique_consecutive, Unique<Consecutive>>();
  registrar.on_devices<at::_ops::unique_dim_consecutive, unique_consecutive, Unique<Consecutive>>();
}

}  // namespace gemcut::torch_adapter::sets_family
