// x[indices] = v, the scatter and index_ operators, embedding's gradient, segment_reduce and
// one_hot.

#include "gemcut/scatter.h"

#include <ATen/Parallel.h>
#include <ATen/Version.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/_index_put_impl_ops.h>
#include <ATen/ops/embedding_dense_backward_ops.h>
#include <ATen/ops/index_add_ops.h>
#include <ATen/ops/index_copy_ops.h>
#include <ATen/ops/index_fill_ops.h>
#include <ATen/ops/index_reduce_ops.h>
#include <ATen/ops/one_hot_ops.h>
#include <ATen/ops/scatter_add_ops.h>
#include <ATen/ops/scatter_ops.h>
#include <ATen/ops/scatter_reduce_ops.h>
#include <ATen/ops/segment_reduce_ops.h>

#include "gemcut/detail/scatter.h"
#include "hooks/hook.h"
#include "hooks/probe.h"
#include "hooks/subscript.h"
#include "scatter_updates.h"

namespace gemcut::torch_adapter::scatter_family {
namespace {

using OptionalTensor = std::optional<at::Tensor>;

/// Whether the call is within the limits of the GPU kernel that adds in a fixed order.
bool can_be_sorted(std::int64_t indices, std::int64_t places) {
  return indices < std::int64_t{1} << 31 && places < std::int64_t{1} << 32;
}

bool stock_has_threads_for(std::int64_t elements, std::int64_t grain) {
  return elements >= grain && at::get_num_threads() > 1 && !is_deterministic();
}

/// Where stock fuses a product with its sum depends on how it was compiled. We know its builds for
/// x86 with AVX2.
bool is_fusing_known() {
  static const bool is_known = at::get_cpu_capability().starts_with("AVX");
  return is_known;
}

/// Stock warns once in a process that an operator is new or deprecated, so we make one tiny call to
/// let it.
template <class Overload>
void let_stock_warn(const char* reduction, auto... more) {
  static std::atomic<bool> has_warned = false;
  if (has_warned.exchange(true)) return;
  const at::Tensor none = new_contiguous(0, at::kLong, at::kCPU);
  Overload::call(none, 0, none, none, reduction, more...);
}

std::optional<Combine> combine_named(std::string_view name) {
  if (name == "sum" || name == "mean") return Combine::sum;
  if (name == "prod") return Combine::product;
  if (name == "amax" || name == "max") return Combine::max;
  if (name == "amin" || name == "min") return Combine::min;
  return std::nullopt;
}

Verdict judge_updates(const Updates& updates, const at::Tensor& indices, std::int64_t rank) {
  const auto& [input, source] = std::tie(updates.input, updates.source);
  GEMCUT_REQUIRE(judge_move(input, indices, rank + (input.is_complex() ? 1 : 0)));
  if (!source.defined() || source.scalar_type() != input.scalar_type()) return Verdict::arguments;
  const bool is_plain_sum = updates.options.combine == Combine::sum && !updates.averages;
  if ((input.is_complex() || input.scalar_type() == at::kBool) &&
      updates.options.combine != Combine::assign && !is_plain_sum) {
    return Verdict::dtype;
  }
  return judge_writable(source);
}

Verdict plan_index_put(Job& job, const at::Tensor& input, const Subscript::List& list,
                       const at::Tensor& given, bool accumulates) {
  Subscript subscript(input, list);
  GEMCUT_REQUIRE(subscript.verdict());
  GEMCUT_REQUIRE(accumulates || !at::isFloat8Type(input.scalar_type()) ? judge_writable(given)
                                                                       : judge_memory(given));
  if (given.scalar_type() != input.scalar_type() ||
      !at::is_expandable_to(given.sizes(), subscript.sizes())) {
    return Verdict::arguments;
  }
  // A number on the host serves any device.
  if (given.device() != input.device() &&
      (given.dim() > 0 || !given.is_cpu() || given.is_complex()))
    return Verdict::arguments;
  if (accumulates && input.is_complex()) {
    if (input.is_cuda()) return Verdict::dtype;
    if (std::max<std::int64_t>(input.dim(), std::ssize(subscript.sizes())) >= kMaxRank)
      return Verdict::dimensions;
  }
  const bool is_repeatable = accumulates && input.is_cuda();
  if (is_repeatable &&
      !can_be_sorted(c10::multiply_integers(subscript.shape()), subscript.places()))
    return Verdict::dimensions;

  const std::int64_t elements = c10::multiply_integers(subscript.sizes());
  at::Tensor source = input.is_cpu() ? subscript.follow_memory(given) : given;
  // Sorted updates are read from far apart, so each slice should be contiguous. Stock copies too.
  if (const std::int64_t count = c10::multiply_integers(subscript.shape());
      is_repeatable && count > detail::kMostPlacesPerBlock && elements >= 32 * count &&
      given.numel() == elements && given.stride(-1) > 1)
    source = given.contiguous();
  Updates updates{input,
                  source,
                  {.combine = accumulates ? Combine::sum : Combine::assign,
                   .wrap = IndexWrap::negative,
                   .is_repeatable = is_repeatable}};
  if (input.is_cuda()) {
    updates.is_unordered = !accumulates && given.numel() > 1;
  } else if (accumulates) {
    updates.is_unordered =
        input.scalar_type() == at::kFloat && stock_has_threads_for(elements, 32768);
  } else {
    updates.is_unordered = stock_has_threads_for(elements, 3000);
  }
  updates.counted_alike = ~subscript.indexed_dims();
  return updates.take(
      job, [&](const Moves& moves, const at::Tensor& start, const at::Tensor& sent,
               const at::Tensor& output, const ScatterOptions& options, const Context& context) {
        const View target = moves.output(output);
        index_put(start.is_same(output) ? target : moves.input(start), subscript.views(),
                  moves.input(sent, 0), target, options, context);
      });
}

/// With `is_one_value`, the source is a 0-dim tensor that is the value of every update.
Verdict take_elements(Job& job, Updates updates, std::int64_t dim, const at::Tensor& indices,
                      bool is_one_value = false) {
  const auto& [input, source] = std::tie(updates.input, updates.source);
  GEMCUT_REQUIRE(judge_updates(updates, indices, input.dim()));
  const auto rank_of = [](const at::Tensor& tensor) {
    return std::max<std::int64_t>(tensor.dim(), 1);
  };
  if (!has_dim(input, dim) || rank_of(indices) != rank_of(input)) return Verdict::arguments;
  if (!is_one_value && (rank_of(source) != rank_of(input) || source.device() != input.device()))
    return Verdict::arguments;
  const int axis = axis_of(input, dim);
  for (int own = 0; own < rank_of(input); ++own) {
    const std::int64_t size = length_along(indices, own);
    if ((!is_one_value && size > length_along(source, own)) ||
        (own != axis && size > length_along(input, own)))
      return Verdict::arguments;
    updates.counted_alike[own] =
        own != axis && indices.strides()[own] == 0 && size == input.sizes()[own];
  }
  // For such rows, some of stock's builds count in float32.
  if (updates.averages && is_half(input) && input.is_cpu() && axis == 0 &&
      indices.numel() >= 16 * length_along(indices, 0) &&
      std::ranges::count(indices.strides(), 0) > 0) {
    return Verdict::dtype;
  }
  updates.options.rounds_once = updates.rounds_counts_once = true;
  if (is_one_value && updates.options.combine == Combine::assign) updates.is_unordered = false;
  return updates.take(job, [&](const Moves& moves, const at::Tensor& start, const at::Tensor& sent,
                               const at::Tensor& output, const ScatterOptions& options,
                               const Context& context) {
    const View target = moves.output(output);
    const View all = moves.beside(indices);
    Dims sizes = all.sizes();
    for (int own = 0; own < sizes.rank(); ++own) {
      if (own != axis) sizes[own] = std::min(sizes[own], target.sizes()[own]);
    }
    scatter(start.is_same(output) ? target : moves.input(start), axis,
            {all.data(), all.dtype(), sizes, all.strides(), all.device()},
            moves.input(is_one_value && moves.has_parts() ? sent.expand(indices.sizes()) : sent),
            target, options, context);
  });
}

Verdict plan_scatter(Job& job, const at::Tensor& input, std::int64_t dim, const at::Tensor& indices,
                     const at::Tensor& source) {
  return take_elements(job, {input, source}, dim, indices);
}

Verdict plan_scatter_add(Job& job, const at::Tensor& input, std::int64_t dim,
                         const at::Tensor& indices, const at::Tensor& source) {
  return take_elements(job, {input, source, {.combine = Combine::sum}}, dim, indices);
}

Verdict plan_scatter_reduce(Job& job, const at::Tensor& input, std::int64_t dim,
                            const at::Tensor& indices, const at::Tensor& source,
                            std::string_view name, bool includes_input) {
  const std::optional<Combine> combine = combine_named(name);
  if (!combine) return Verdict::arguments;
  if (input.scalar_type() == at::kBool || input.is_complex()) return Verdict::dtype;
  return take_elements(
      job, {input, source, {.combine = *combine, .includes_input = includes_input}, name == "mean"},
      dim, indices);
}

Verdict plan_scatter_with(Job& job, const at::Tensor& input, std::int64_t dim,
                          const at::Tensor& indices, const at::Tensor& source,
                          std::string_view name) {
  if (name != "add" && name != "multiply") return Verdict::arguments;
  // Stock's CUDA kernel can't multiply integers.
  if (name != "add" && !input.is_floating_point()) return Verdict::dtype;
  let_stock_warn<ops::scatter_reduce>("add");
  return take_elements(
      job, {input, source, {.combine = name == "add" ? Combine::sum : Combine::product}}, dim,
      indices);
}

Verdict scatter_value(Job& job, const at::Tensor& input, std::int64_t dim,
                      const at::Tensor& indices, const at::Scalar& value, Combine combine) {
  GEMCUT_REQUIRE(judge_writable(input));
  return take_elements(job, {input, element_for(value, input), {.combine = combine}}, dim, indices,
                       true);
}

Verdict plan_scatter_value(Job& job, const at::Tensor& input, std::int64_t dim,
                           const at::Tensor& indices, const at::Scalar& value) {
  return scatter_value(job, input, dim, indices, value, Combine::assign);
}

Verdict plan_scatter_value_with(Job& job, const at::Tensor& input, std::int64_t dim,
                                const at::Tensor& indices, const at::Scalar& value,
                                std::string_view name) {
  if (name != "add" && name != "multiply") return Verdict::arguments;
  if (name != "add" && !input.is_floating_point()) return Verdict::dtype;
  return scatter_value(job, input, dim, indices, value,
                       name == "add" ? Combine::sum : Combine::product);
}

Verdict take_slices(Job& job, Updates updates, std::int64_t dim, const at::Tensor& indices,
                    bool is_one_value = false) {
  const auto& [input, source] = std::tie(updates.input, updates.source);
  GEMCUT_REQUIRE(judge_updates(updates, indices, input.dim()));
  if (!has_dim(input, dim) || indices.dim() > 1 || (input.dim() == 0 && indices.numel() != 1))
    return Verdict::arguments;
  const int axis = axis_of(input, dim);
  at::DimVector sizes(input.sizes());
  if (input.dim() > 0) sizes[axis] = indices.numel();
  if (has_idle_indices(sizes, indices) ||
      (!is_one_value &&
       (source.sizes() != at::IntArrayRef(sizes) || source.device() != input.device()))) {
    return Verdict::arguments;
  }
  updates.counted_alike.set().reset(axis);
  const IndexedDim indexed{axis, row_of(indices, indices.numel())};
  return updates.take(
      job, [&](const Moves& moves, const at::Tensor& start, const at::Tensor& sent,
               const at::Tensor& output, const ScatterOptions& options, const Context& context) {
        const View target = moves.output(output);
        index_put(start.is_same(output) ? target : moves.input(start), {&indexed, 1},
                  moves.input(sent), target, options, context);
      });
}

/// Whether stock's `index_add` goes through `scatter_add`, which keeps sums of 16-bit floats in
/// float32.
bool is_added_by_scatter(const at::Tensor& input, std::int64_t dim, const at::Tensor& indices) {
  const int axis = axis_of(input, dim);
  return input.dim() > 1 && (axis == 0 || axis == input.dim() - 1) &&
         indices.scalar_type() == at::kLong;
}

Verdict plan_index_add(Job& job, const at::Tensor& input, std::int64_t dim,
                       const at::Tensor& indices, const at::Tensor& source,
                       const at::Scalar& alpha) {
  // Stock multiplies even by one, which changes a complex infinity.
  if (input.is_complex() || alpha.isComplex()) return Verdict::dtype;
  const double scale = alpha.toDouble();
  if (scale != 1) {
    GEMCUT_REQUIRE(judge_writable(input));
    const bool is_whole = alpha.isIntegral(false) && std::abs(scale) < 0x1p53;
    if (!element_for(alpha, input).defined() || (!input.is_floating_point() && !is_whole))
      return Verdict::arguments;
    const bool is_rounded = input.is_cpu() && input.is_floating_point() && scale != -1;
    if (input.scalar_type() == at::kBool ||
        (is_rounded && (!is_fusing_known() || (is_half(input) && input.dim() > 1))))
      return Verdict::dtype;
  }
  const ScatterOptions options{
      .combine = Combine::sum,
      .scale = scale,
      .fuses_scale = input.dim() > 1,
      .rounds_once = scale == 1 && is_added_by_scatter(input, dim, indices)};
  return take_slices(job, {input, source, options}, dim, indices);
}

Verdict plan_index_copy(Job& job, const at::Tensor& input, std::int64_t dim,
                        const at::Tensor& indices, const at::Tensor& source) {
  if (indices.scalar_type() != at::kLong) return Verdict::dtype;
  Updates updates{input, source};
  updates.is_unordered =
      indices.numel() > 1 && (input.is_cuda() || stock_has_threads_for(source.numel(), 32768));
  return take_slices(job, updates, dim, indices);
}

Verdict plan_index_fill(Job& job, const at::Tensor& input, std::int64_t dim,
                        const at::Tensor& indices, const at::Scalar& value) {
  if (indices.scalar_type() != at::kLong) return Verdict::dtype;
  GEMCUT_REQUIRE(judge_writable(input));
  return take_slices(
      job, {input, element_for(value, input), {.wrap = IndexWrap::negative}, false, false}, dim,
      indices, true);
}

/// Stock's result has the input's strides, and it fills a clone through our in-place form.
bool index_fill_gains(const at::Tensor& input, std::int64_t /*dim*/, const at::Tensor& /*indices*/,
                      const at::Scalar& /*value*/) {
  return input.is_contiguous();
}

Verdict plan_index_reduce(Job& job, const at::Tensor& input, std::int64_t dim,
                          const at::Tensor& indices, const at::Tensor& source,
                          std::string_view name, bool includes_input) {
  if (name != "prod" && name != "mean" && name != "amax" && name != "amin")
    return Verdict::arguments;
  let_stock_warn<ops::index_reduce>("prod", true);
  Updates updates{
      input,
      source,
      {.combine = combine_named(name).value_or(Combine::sum), .includes_input = includes_input},
      name == "mean"};
  updates.rounds_counts_once = is_added_by_scatter(input, dim, indices);
  return take_slices(job, updates, dim, indices);
}

/// For few indices, stock's GPU kernel needs no sort, and so has two launches fewer than ours.
bool embedding_backward_gains(const at::Tensor& gradient, const at::Tensor& indices,
                              const c10::SymInt& /*rows*/, const c10::SymInt& /*padding*/,
                              bool scales_by_frequency) {
  return gradient.is_cpu() || indices.numel() > detail::kMostUnsortedIndices ||
         scales_by_frequency ||
         (gradient.numel() >= 1 << 23 && gradient.scalar_type() == at::kFloat &&
          gradient.is_contiguous()) ||
         takes_small_calls();
}

Verdict plan_embedding_backward(Job& job, const at::Tensor& gradient, const at::Tensor& indices,
                                const c10::SymInt& row_count, const c10::SymInt& padding,
                                bool scales_by_frequency) {
  GEMCUT_REQUIRE(judge_move(gradient, indices, gradient.dim()));
  if (!gradient.is_floating_point() || gradient.element_size() == 1) return Verdict::dtype;
  if (scales_by_frequency && gradient.is_cpu() && (is_half(gradient) || !is_fusing_known()))
    return Verdict::dtype;
  const std::int64_t rows = row_count.maybe_as_int().value_or(-1);
  if (rows < 0 || !padding.maybe_as_int() || gradient.dim() != indices.dim() + 1 ||
      gradient.sizes().slice(0, indices.dim()) != indices.sizes()) {
    return Verdict::arguments;
  }
  const std::int64_t count = indices.numel();
  if (gradient.is_cuda() && !can_be_sorted(count, rows)) return Verdict::dimensions;
  // For a small table, stock may add its partial sums atomically.
  if (gradient.is_cuda() && (count > detail::kMostUnsortedIndices || scales_by_frequency) &&
      count / 8 >= rows && !is_deterministic())
    job.ties = Ties::updates;
  const EmbeddingBackwardOptions options{padding.expect_int(), scales_by_frequency};
  return job.take(gradient.device(), {{{rows, gradient.size(-1)}, gradient.scalar_type()}},
                  [&](const Context& context) {
                    // Our kernel adds whole rows with vectors only if they are contiguous.
                    const bool is_staged = gradient.is_cpu() && gradient.stride(-1) != 1 &&
                                           std::ranges::max(gradient.strides()) > 0;
                    embedding_backward(input_view(is_staged ? gradient.contiguous() : gradient),
                                       input_view(indices), output_view(job.result()), options,
                                       context);
                    if (job.ties != Ties::updates || !settings.checks) return;
                    const at::Tensor zeros = gradient.new_zeros({}).expand_as(job.result());
                    job.slack = Updates{zeros, gradient, {.combine = Combine::sum}}.slack(
                        [&](const Moves&, const at::Tensor&, const at::Tensor& sent,
                            const at::Tensor& output, const ScatterOptions&, const Context&) {
                          const at::Tensor terms =
                              sent.is_cpu() ? output.new_ones({}).expand_as(gradient) : sent;
                          embedding_backward(input_view(terms), input_view(indices),
                                             output_view(output), {}, context);
                        },
                        context);
                  });
}

Verdict plan_segment_reduce(Job& job, const at::Tensor& input, std::string_view name,
                            const OptionalTensor& lengths, const OptionalTensor& indices,
                            const OptionalTensor& offsets, std::int64_t dim, bool is_unsafe,
                            const std::optional<at::Scalar>& initial) {
  const std::optional<Combine> combine = combine_named(name);
  if (!combine || indices || !(offsets || lengths)) return Verdict::arguments;
  const at::Tensor& segments = offsets ? *offsets : *lengths;
  if (!segments.defined()) return Verdict::arguments;
  GEMCUT_REQUIRE(judge_move(input, segments, input.dim()));
  if (!input.is_floating_point() || input.element_size() == 1) return Verdict::dtype;
  const std::int64_t axis = segments.dim() - 1;
  if (input.dim() == 0 || !has_dim(input, dim) || axis_of(input, dim) != axis ||
      segments.numel() == 0 || segments.sizes().slice(0, axis) != input.sizes().slice(0, axis)) {
    return Verdict::arguments;
  }
  if (initial && !element_for(*initial, input).defined()) return Verdict::arguments;
  const bool is_rounded = *combine < Combine::max;
  // PyTorch 2.16 keeps such sums in float32. We have seen neither 2.15 nor its kernels for a GPU.
  if (is_rounded && is_half(input) &&
      (kTorchVersion == 215 || (kTorchVersion > 215 && input.is_cuda())))
    return Verdict::dtype;
  if (input.is_cuda() && input.dim() == 1) {  // Stock's order is then that of CUB's tree.
    if (is_rounded) return Verdict::dimensions;
    job.ties = Ties::bits;
  }
  const SegmentOptions options{
      .combine = *combine,
      .averages = name == "mean",
      .initial = initial ? std::optional(initial->toDouble()) : std::nullopt,
      .has_offsets = offsets.has_value(),
      .checks_total = !offsets && !is_unsafe,
      .rounds_once = kTorchVersion > 215};
  at::DimVector sizes(input.sizes());
  sizes[axis] = segments.size(axis) - (offsets ? 1 : 0);
  if (options.checks_total && std::ranges::count(sizes, 0) > 0) return Verdict::arguments;
  if (options.checks_total && is_being_captured(input)) return Verdict::capture;
  return job.take(input.device(), {{sizes, input.scalar_type()}}, [&](const Context& context) {
    segment_reduce(input_view(input), input_view(segments), output_view(job.result()), options,
                   context);
  });
}

Verdict plan_one_hot(Job& job, const at::Tensor& indices, std::int64_t classes) {
  if (!is_plain(indices)) return Verdict::layout;
  if (indices.scalar_type() != at::kLong) return Verdict::dtype;
  GEMCUT_REQUIRE(judge_move(indices, indices, indices.dim() + 1));
  if (classes == -1 && indices.numel() > 0) {
    if (is_being_captured(indices)) return Verdict::capture;
    classes = std::min<std::int64_t>(indices.max().item<std::int64_t>(), INT64_MAX - 1) + 1;
  }
  if (classes <= 0) return Verdict::arguments;
  at::DimVector sizes(indices.sizes());
  sizes.push_back(classes);
  return job.take(indices.device(), {{sizes, at::kLong}}, [&](const Context& context) {
    one_hot(input_view(indices), output_view(job.result()), context);
  });
}

}  // namespace

GEMCUT_BIND(scatter, bindings) {
  bindings.on_devices<ops::_index_put_impl_>(plan_index_put);
  bindings.on_devices<ops::scatter_src, ops::scatter__src, ops::scatter_src_out>(plan_scatter);
  bindings.on_devices<ops::scatter_value, ops::scatter__value, ops::scatter_value_out>(
      plan_scatter_value);
  bindings.on_devices<ops::scatter_reduce, ops::scatter__reduce, ops::scatter_reduce_out>(
      plan_scatter_with);
  bindings.on_devices<ops::scatter_value_reduce, ops::scatter__value_reduce,
                      ops::scatter_value_reduce_out>(plan_scatter_value_with);
  bindings.on_devices<ops::scatter_add, ops::scatter_add_, ops::scatter_add_out>(plan_scatter_add);
  bindings
      .on_devices<ops::scatter_reduce_two, ops::scatter_reduce__two, ops::scatter_reduce_two_out>(
          plan_scatter_reduce);
  bindings.on_devices<ops::index_add, ops::index_add_, ops::index_add_out>(plan_index_add);
  bindings.on_devices<ops::index_copy, ops::index_copy_, ops::index_copy_out>(plan_index_copy);
  bindings.on_devices<ops::index_fill__int_Scalar>(plan_index_fill);
  bindings.on_cpu<ops::index_fill_int_Scalar>(index_fill_gains, plan_index_fill);
  bindings.on_devices<ops::index_reduce, ops::index_reduce_, ops::index_reduce_out>(
      plan_index_reduce);
  bindings.where_it_gains<ops::embedding_dense_backward>(embedding_backward_gains,
                                                         plan_embedding_backward);
  bindings.on_devices<ops::segment_reduce>(plan_segment_reduce);
  bindings.as_composite<ops::one_hot>(plan_one_hot, {});
}

}  // namespace gemcut::torch_adapter::scatter_family
