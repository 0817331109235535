// unique and unique_consecutive, whose results are made once their size is known.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/ops/_unique2_ops.h>
#include <ATen/ops/_unique_ops.h>
#include <ATen/ops/unique_consecutive_ops.h>
#include <ATen/ops/unique_dim_consecutive_ops.h>
#include <ATen/ops/unique_dim_ops.h>
#include <c10/util/strides.h>

#include "gemcut/sets.h"
#include "hooks/hook.h"
#include "hooks/tensors.h"

namespace gemcut::torch_adapter::sets_family {

/// Its results are values, inverse and counts; those that weren't asked for are empty.
struct UniqueCall {
  const at::Tensor& input;
  std::optional<std::int64_t> dim;
  bool is_consecutive = false;
  bool wants_inverse = false;
  bool wants_counts = false;
  bool returns_counts = true;

  Verdict plan(Job& job) const {
    if (dim && (input.dim() == 0 || !has_dim(input, *dim) || input.numel() == 0))
      return Verdict::arguments;
    GEMCUT_REQUIRE(judge_tensor(input));
    if (is_being_captured(input)) return Verdict::capture;
    if (input.is_floating_point())
      job.ties = dim || is_consecutive ? Ties::bits : Ties::nan_entries;
    return job.take(input.device(), {}, [&](const Context& context) { run(job, context); });
  }

 private:
  void run(Job& job, const Context& context) const {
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
    (is_consecutive ? gemcut::unique_consecutive : gemcut::unique)(
        input_view(input), outputs, {.dim = std::optional<int>(dim)}, context);
    job.give(std::move(values));
    job.give(std::move(inverse));
    if (returns_counts) job.give(std::move(counts));
  }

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

inline Verdict plan_without_counts(Job& job, const at::Tensor& input, bool /*sorted*/,
                                   bool inverse) {
  return UniqueCall{.input = input, .wants_inverse = inverse, .returns_counts = false}.plan(job);
}

inline Verdict plan_elements(Job& job, const at::Tensor& input, bool /*sorted*/, bool inverse,
                             bool counts) {
  return UniqueCall{input, std::nullopt, false, inverse, counts}.plan(job);
}

inline Verdict plan_slices(Job& job, const at::Tensor& input, std::int64_t dim, bool /*sorted*/,
                           bool inverse, bool counts) {
  return UniqueCall{input, dim, false, inverse, counts}.plan(job);
}

inline Verdict plan_consecutive(Job& job, const at::Tensor& input, bool inverse, bool counts,
                                std::optional<std::int64_t> dim) {
  if (input.dim() == 1 && dim == 0) dim.reset();
  return UniqueCall{input, dim, true, inverse, counts}.plan(job);
}

inline Verdict plan_consecutive_slices(Job& job, const at::Tensor& input, std::int64_t dim,
                                       bool inverse, bool counts) {
  return UniqueCall{input, dim, true, inverse, counts}.plan(job);
}

inline void bind_unique(Bindings& bindings) {
  bindings.on_devices<ops::_unique>(plan_without_counts);
  bindings.on_devices<ops::_unique2>(plan_elements);
  bindings.on_devices<ops::unique_dim>(plan_slices);
  bindings.on_devices<ops::unique_consecutive>(plan_consecutive);
  bindings.on_devices<ops::unique_dim_consecutive>(plan_consecutive_slices);
}

}  // namespace gemcut::torch_adapter::sets_family
