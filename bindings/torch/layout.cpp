// copy_, cat, flip, roll, the pads and the pixel shuffles.

#include "gemcut/layout.h"

#include <ATen/ExpandUtils.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/cat_ops.h>
#include <ATen/ops/constant_pad_nd_ops.h>
#include <ATen/ops/copy_ops.h>
#include <ATen/ops/flip_ops.h>
#include <ATen/ops/im2col_ops.h>
#include <ATen/ops/max_pool2d_ops.h>
#include <ATen/ops/max_pool2d_with_indices_ops.h>
#include <ATen/ops/pixel_shuffle_ops.h>
#include <ATen/ops/pixel_unshuffle_ops.h>
#include <ATen/ops/reflection_pad1d_ops.h>
#include <ATen/ops/reflection_pad2d_ops.h>
#include <ATen/ops/reflection_pad3d_ops.h>
#include <ATen/ops/replication_pad1d_ops.h>
#include <ATen/ops/replication_pad2d_ops.h>
#include <ATen/ops/replication_pad3d_ops.h>
#include <ATen/ops/roll_ops.h>
#include <ATen/ops/upsample_nearest1d_ops.h>
#include <ATen/ops/upsample_nearest2d_ops.h>
#include <ATen/ops/upsample_nearest3d_ops.h>

#include "hooks/hook.h"
#include "hooks/moves.h"
#include "hooks/probe.h"
#include "hooks/runs.h"
#include "hooks/scalars.h"
#include "layout_images.h"

namespace gemcut::torch_adapter::layout_family {
namespace {

GEMCUT_HOT bool copy_gains(const at::Tensor& target, const at::Tensor& source) {
  if (target.numel() < least_elements_for(target.is_cpu()) || target.device() != source.device() ||
      source.numel() == 1)
    return false;
  const at::ScalarType from = source.scalar_type();
  const at::ScalarType to = target.scalar_type();
  if (from == to && target.is_contiguous() && source.is_contiguous() &&
      target.numel() == source.numel())
    return false;
  // On a GPU, stock has vector code for only a few conversions. On the CPU, its compiler vectorises
  // most of them.
  const bool has_vectors =
      from == to ||
      (target.is_cpu() ? (!source.is_floating_point() || target.is_floating_point()) &&
                             from != at::kBool && to != at::kBool
                       : source.is_floating_point() && target.is_floating_point() &&
                             (from == at::kFloat || to == at::kFloat) && from != at::kDouble &&
                             to != at::kDouble);
  return !has_vectors || !has_long_runs(target, source);
}

std::vector<at::Tensor> try_conversions(at::TensorOptions options, const at::Generator& generator) {
  const at::Tensor x = trial_numbers({kLeastForGpu / 64, 64}, options, generator);
  const at::Tensor wide = x.is_floating_point() ? x.exp().mul(x).mul(x.abs().exp()) : x;
  std::vector<at::Tensor> results;
  for (const at::ScalarType dtype : {at::kBool, at::kByte, at::kChar, at::kShort, at::kInt,
                                     at::kLong, at::kHalf, at::kBFloat16, at::kFloat}) {
    results.push_back(wide.t().to(dtype, false, true, at::MemoryFormat::Contiguous));
  }
  return results;
}

Verdict plan_copy(Job& job, const at::Tensor& target, const at::Tensor& source) {
  if (!at::is_expandable_to(source.sizes(), target.sizes())) return Verdict::arguments;
  const bool converts = source.scalar_type() != target.scalar_type();
  GEMCUT_REQUIRE(converts ? judge_common_dtype(source) : judge_movable(source));
  if (converts) {
    GEMCUT_REQUIRE(judge_common_dtype(target));
    // Versions differ in whether they round these once, or by way of float32.
    if (target.is_floating_point() && target.element_size() == 2 && source.element_size() >= 4 &&
        source.scalar_type() != at::kFloat)
      return Verdict::dtype;
    static Probe probe;
    GEMCUT_REQUIRE(probe.judge_if_unseen(source, try_conversions));
    if (source.is_floating_point() && target.is_floating_point() && source.is_cpu())
      job.ties = Ties::nans;
  }
  return job.take(target.device(), {{target.sizes(), target.scalar_type()}},
                  [&](const Context& context) {
                    if (converts) return copy(input_view(source), output_view(target), context);
                    const Moves moves(source, true);
                    copy(moves.input(source), moves.output(target), context);
                  });
}

/// Whether it is evenly spaced runs from `axis` on. On a GPU, one launch of ours joins such parts.
bool has_even_runs(const at::Tensor& part, int axis) {
  const at::IntArrayRef sizes = part.sizes();
  const at::IntArrayRef strides = part.strides();
  for (int dim = 0; dim + 1 < part.dim(); ++dim) {
    if (dim + 1 != axis && strides[dim] != strides[dim + 1] * sizes[dim + 1]) return false;
  }
  return strides.back() == 1;
}

GEMCUT_HOT bool cat_gains(const at::ITensorListRef& inputs, std::int64_t dim) {
  std::int64_t elements = 0;
  if (inputs.isUnboxed()) {  // The list's own iterators ask that at every step.
    for (const at::Tensor& each : inputs.toUnboxed()) elements += each.numel();
    if (elements < least_elements_for(true)) return false;
  } else {
    for (const at::Tensor& each : inputs) elements += each.numel();
  }
  if (inputs.empty()) return false;
  const std::int64_t least = least_elements_for(inputs.front().is_cpu());
  const auto count = static_cast<std::int64_t>(inputs.size());
  if (elements < least || elements < std::min<std::int64_t>(least / 32, 64) * count) return false;
  const auto is_slow_for_stock = [dim](const at::Tensor& each) {
    if (!has_dim(each, dim) || each.numel() == 0 || each.dim() == 0) return false;
    const int axis = axis_of(each, dim);
    const std::int64_t run = each.sizes()[axis] * each.strides()[axis];
    const bool is_dense = each.is_non_overlapping_and_dense();
    if (is_dense && run < each.numel() &&
        run * static_cast<std::int64_t>(each.element_size()) < kLongRunBytes)
      return true;
    if (each.is_contiguous(each.suggest_memory_format())) return false;
    if (each.is_cuda()) return has_even_runs(each, axis);
    return is_dense || !has_long_runs(each, each);
  };
  // NOLINTNEXTLINE(modernize-use-ranges): the list is no range in that sense.
  return std::any_of(inputs.begin(), inputs.end(), is_slow_for_stock);
}

Verdict plan_cat(Job& job, const at::ITensorListRef& inputs, std::int64_t dim) {
  const at::Tensor& first = inputs.front();
  if (first.dim() == 0 || !has_dim(first, dim)) return Verdict::arguments;
  const int axis = axis_of(first, dim);
  at::DimVector sizes(first.sizes());
  sizes[axis] = 0;
  at::MemoryFormat format = first.suggest_memory_format();
  for (const at::Tensor& each : inputs) {
    GEMCUT_REQUIRE(each.scalar_type() == first.scalar_type() ? judge_movable(each)
                                                             : Verdict::dtype);
    if (each.dim() != first.dim() || each.device() != first.device()) return Verdict::arguments;
    for (int own = 0; own < first.dim(); ++own) {
      if (own != axis && each.sizes()[own] != sizes[own]) return Verdict::arguments;
    }
    sizes[axis] += each.sizes()[axis];
    if (each.suggest_memory_format() != format) format = at::MemoryFormat::Contiguous;
  }
  return job.take(first.device(), {{sizes, first.scalar_type(), strides_in(format, sizes)}},
                  [&](const Context& context) {
                    const Moves moves(first, false);
                    std::vector<View> views;
                    views.reserve(inputs.size());
                    for (const at::Tensor& each : inputs) views.push_back(moves.input(each));
                    concatenate(views, axis, moves.output(job.result()), context);
                  });
}

/// Stock's CPU kernel is quick where it can copy long runs or reverse whole vectors. That includes
/// channels-last pixels of up to 16 bytes.
bool flip_gains(const at::Tensor& input, at::IntArrayRef dims) {
  if (input.numel() < least_elements_for(input.is_cpu()) || dims.empty()) return false;
  if (!input.is_cpu()) return true;
  if (input.dim() == 4 && input.is_contiguous(at::MemoryFormat::ChannelsLast) && dims.size() == 1 &&
      (dims[0] == 3 || dims[0] == -1) && input.sizes()[1] > 1 &&
      input.sizes()[1] * input.element_size() <= 16)
    return false;
  const bool is_dense = input.is_non_overlapping_and_dense();
  if (!is_dense && input.strides().back() != 1) return true;
  // The shortest run that moves whole, or that is reversed.
  std::int64_t run = is_dense ? input.numel() : input.sizes().back();
  for (const std::int64_t dim : dims) {
    if (!has_dim(input, dim) || input.size(dim) == 1) continue;
    run = std::min(run, input.stride(dim) > 1 ? input.stride(dim) : 2 * input.size(dim));
  }
  return run * static_cast<std::int64_t>(input.element_size()) < kLongRunBytes;
}

Verdict plan_flip(Job& job, const at::Tensor& input, at::IntArrayRef dims) {
  GEMCUT_REQUIRE(judge_writable(input));
  DimSet flipped;
  for (const std::int64_t dim : dims) {
    if (!has_dim(input, dim) || flipped[axis_of(input, dim)]) return Verdict::arguments;
    flipped.set(axis_of(input, dim));
  }
  const std::vector strides = input.is_non_overlapping_and_dense()
                                  ? input.strides().vec()
                                  : at::infer_dense_strides(input.sizes(), input.strides());
  return job.take(input.device(), {{input.sizes(), input.scalar_type(), strides}},
                  [&](const Context& context) {
                    const Moves moves(input, true);
                    const View forwards = moves.input(input);
                    const auto* start = static_cast<const std::byte*>(forwards.data());
                    Dims steps = forwards.strides();
                    for (int dim = 0; dim < input.dim(); ++dim) {
                      if (!flipped[dim]) continue;
                      start += (forwards.sizes()[dim] - 1) * steps[dim] * size_of(forwards.dtype());
                      steps[dim] = -steps[dim];
                    }
                    copy({start, forwards.dtype(), forwards.sizes(), steps, forwards.device()},
                         moves.output(job.result()), context);
                  });
}

Verdict take_pad(Job& job, const at::Tensor& input, at::IntArrayRef start, at::IntArrayRef sizes,
                 at::MemoryFormat format, const PadOptions& options) {
  int changed = 0;
  for (std::size_t dim = 0; dim < sizes.size(); ++dim)
    changed += start[dim] != 0 || sizes[dim] != input.sizes()[dim] ? 1 : 0;
  if (changed > 3) return Verdict::dimensions;
  return job.take(input.device(), {{sizes, input.scalar_type(), strides_in(format, sizes)}},
                  [&](const Context& context) {
                    pad(input_view(input), dims_for(start), output_view(job.result()), options,
                        context);
                  });
}

bool roll_gains(const at::Tensor& input, at::SymIntArrayRef /*shifts*/, at::IntArrayRef dims) {
  if (input.numel() == 0 || dims.empty()) return false;
  if (input.is_cuda()) return true;
  if (!input.is_contiguous()) return false;
  if (takes_small_calls() || dims.size() > 1 || input.dim() == 0 || !has_dim(input, dims[0]))
    return true;
  // Along one dimension, stock joins two slices, and is at the limit if those are long runs.
  const std::int64_t step = input.stride(dims[0]) * input.element_size();
  return step * input.size(dims[0]) < 128 << 10 &&
         (input.numel() < 1 << 18 || step < kLongRunBytes / 2);
}

Verdict plan_roll(Job& job, const at::Tensor& input, at::SymIntArrayRef given,
                  at::IntArrayRef dims) {
  GEMCUT_REQUIRE(judge_common_dtype(input));
  const at::IntArrayRef shifts = c10::asIntArrayRefUnchecked(given);
  if (shifts.size() != dims.size() || input.dim() == 0) return Verdict::arguments;
  at::DimVector start(input.dim(), 0);
  for (std::size_t i = 0; i < dims.size(); ++i) {
    if (!has_dim(input, dims[i])) return Verdict::arguments;
    const int axis = axis_of(input, dims[i]);
    start[axis] = (start[axis] + shifts[i] % input.sizes()[axis]) % input.sizes()[axis];
  }
  return take_pad(job, input, start, input.sizes(), at::MemoryFormat::Contiguous,
                  {.border = Border::wrap});
}

/// `amounts` come in pairs, from the last dimension backwards.
Verdict take_amounts(Job& job, const at::Tensor& input, at::SymIntArrayRef given,
                     at::MemoryFormat format, const PadOptions& options) {
  const at::IntArrayRef amounts = c10::asIntArrayRefUnchecked(given);
  if (amounts.size() % 2 != 0 || std::ssize(amounts) > 2 * input.dim()) return Verdict::arguments;
  at::DimVector start(input.dim(), 0);
  at::DimVector sizes(input.sizes());
  for (std::size_t i = 0; i < amounts.size(); ++i) {
    const std::size_t dim = sizes.size() - 1 - i / 2;
    if (amounts[i] > INT32_MAX ||
        (options.border == Border::reflect && amounts[i] >= input.sizes()[dim]))
      return Verdict::arguments;
    sizes[dim] += amounts[i];
    if (i % 2 == 0) start[dim] = amounts[i];
  }
  return take_pad(job, input, start, sizes, format, options);
}

/// A pad that crops is left to stock, whose result then has unusual strides.
bool pad_gains(const at::Tensor& input, at::SymIntArrayRef given) {
  const at::IntArrayRef amounts = c10::asIntArrayRefUnchecked(given);
  return input.numel() > 0 && !amounts.empty() && std::ranges::min(amounts) >= 0 &&
         std::ranges::max(amounts) > 0;
}

/// Each line costs our CPU kernel more than stock's loop over so few elements.
bool has_tiny_lines(const at::Tensor& input) { return input.dim() > 1 && input.size(-1) <= 2; }

bool constant_pad_gains(const at::Tensor& input, at::SymIntArrayRef amounts,
                        const at::Scalar& /*value*/) {
  if (!pad_gains(input, amounts)) return false;
  if (input.is_cuda() || takes_small_calls()) return true;
  if (has_tiny_lines(input)) return false;
  // Stock fills the whole result first, which wastes little if most of it is border.
  const at::IntArrayRef sides = c10::asIntArrayRefUnchecked(amounts);
  double growth = 1;
  for (std::int64_t i = 0; i + 1 < std::min(std::ssize(sides), 2 * input.dim()); i += 2) {
    const auto size = static_cast<double>(input.size(-1 - i / 2));
    growth *= 1 + (static_cast<double>(sides[i]) + static_cast<double>(sides[i + 1])) / size;
  }
  return growth < 4 || growth * static_cast<double>(input.numel()) < 1 << 16;
}

/// On the CPU, stock copies the inside of a long line at the speed of memory.
bool border_gains(const at::Tensor& input, at::SymIntArrayRef amounts) {
  if (!pad_gains(input, amounts) || input.dim() < 2) return false;
  const bool has_channels_last = input.suggest_memory_format() != at::MemoryFormat::Contiguous;
  return input.is_cuda() || takes_small_calls() ||
         (!has_tiny_lines(input) &&
          input.size(has_channels_last ? 1 : -1) * input.element_size() <= kLongRunBytes / 2);
}

Verdict plan_constant_pad(Job& job, const at::Tensor& input, at::SymIntArrayRef amounts,
                          const at::Scalar& value) {
  GEMCUT_REQUIRE(judge_common_dtype(input));
  const at::Tensor element = element_for(value, input);
  if (!element.defined()) return Verdict::arguments;
  PadOptions options;
  std::memcpy(&options.bits, element.const_data_ptr(), element.element_size());
  return take_amounts(job, input, amounts, input.suggest_memory_format(), options);
}

template <Border Kind, int Rank>
Verdict plan_border(Job& job, const at::Tensor& input, at::SymIntArrayRef amounts) {
  GEMCUT_REQUIRE(input.scalar_type() == at::kBool ? Verdict::dtype : judge_common_dtype(input));
  if (amounts.size() != 2 * Rank || (input.dim() != Rank + 1 && input.dim() != Rank + 2))
    return Verdict::arguments;
  const bool keeps_format = input.is_cpu() && input.dim() == Rank + 2;
  return take_amounts(job, input, amounts,
                      keeps_format ? input.suggest_memory_format() : at::MemoryFormat::Contiguous,
                      {.border = Kind});
}

}  // namespace

GEMCUT_BIND(layout, bindings) {
  bindings.where_it_gains<ops::copy_>(copy_gains, plan_copy);
  bindings.where_it_gains<ops::cat, ops::cat_out>(cat_gains, plan_cat);
  bindings.where_it_gains<ops::flip>(flip_gains, plan_flip);
  bindings.where_it_gains<ops::roll>(roll_gains, plan_roll);
  bindings.where_it_gains<ops::constant_pad_nd>(constant_pad_gains, plan_constant_pad);
  bindings.where_it_gains<ops::reflection_pad1d>(border_gains, plan_border<Border::reflect, 1>);
  bindings.where_it_gains<ops::reflection_pad2d>(border_gains, plan_border<Border::reflect, 2>);
  bindings.where_it_gains<ops::reflection_pad3d>(border_gains, plan_border<Border::reflect, 3>);
  bindings.where_it_gains<ops::replication_pad1d>(border_gains, plan_border<Border::replicate, 1>);
  bindings.where_it_gains<ops::replication_pad2d>(border_gains, plan_border<Border::replicate, 2>);
  bindings.where_it_gains<ops::replication_pad3d>(border_gains, plan_border<Border::replicate, 3>);
  bindings.on_devices<ops::im2col>(plan_unfold);
  bindings.on_devices<ops::pixel_shuffle>(plan_pixel_shuffle<false>);
  bindings.on_devices<ops::pixel_unshuffle>(plan_pixel_shuffle<true>);
  using Scale = std::optional<double>;
  bindings.on_devices<ops::upsample_nearest1d>(plan_upsample<Scale>);
  bindings.on_devices<ops::upsample_nearest2d>(plan_upsample<Scale, Scale>);
  bindings.on_devices<ops::upsample_nearest3d>(plan_upsample<Scale, Scale, Scale>);
  bindings.as_composite<ops::max_pool2d>(plan_max_pool<false>, {"max_pool2d"}, max_pool_gains);
  bindings.where_it_gains<ops::max_pool2d_with_indices>(max_pool_gains, plan_max_pool<true>);
}

}  // namespace gemcut::torch_adapter::layout_family
