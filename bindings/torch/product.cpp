// Matrix products, distances and depthwise convolution.

#include "gemcut/product.h"

#include <ATen/ExpandUtils.h>
#include <ATen/ops/_cdist_forward_ops.h>
#include <ATen/ops/_grouped_mm_ops.h>
#include <ATen/ops/_int_mm_ops.h>
#include <ATen/ops/addmm_ops.h>
#include <ATen/ops/baddbmm_ops.h>
#include <ATen/ops/bmm_ops.h>
#include <ATen/ops/convolution_ops.h>
#include <ATen/ops/linear_ops.h>
#include <ATen/ops/mm_ops.h>
#include <ATen/ops/mv_ops.h>

#include "product_attention.h"
#include "product_gains.h"

namespace gemcut::torch_adapter::product_family {
namespace {

/// Whether they are matrices, or with `rank` 3 batches of them, that can be multiplied.
bool fit(const at::Tensor& first, const at::Tensor& second, int rank) {
  return first.dim() == rank && second.dim() == rank && first.size(-1) == second.size(-2) &&
         (rank == 2 || first.size(0) == second.size(0));
}

at::DimVector sizes_of_product(const at::Tensor& first, std::int64_t columns) {
  at::DimVector sizes(first.sizes());
  sizes.back() = columns;
  return sizes;
}

Verdict take_product(Job& job, const at::Tensor& first, const at::Tensor& second, int rank,
                     const at::Tensor* addend, ProductOptions options) {
  GEMCUT_REQUIRE(judge_factors(first, second));
  if (!fit(first, second, rank)) return Verdict::arguments;
  const at::DimVector sizes = sizes_of_product(first, second.size(-1));
  if (addend != nullptr) {
    GEMCUT_REQUIRE(judge_like(first, *addend));
    options.addend = broadcast_to(*addend, sizes);
    if (!options.addend) return Verdict::arguments;
    if (options.addend_scale == 0) options.addend.reset();  // Its NaNs don't count then.
  }
  options.is_invariant = is_invariant();
  return take_rounded(
      job, first.device(), {{sizes, first.scalar_type()}}, [&](const Context& context) {
        matmul(input_view(first), input_view(second), output_view(job.result()), options, context);
      });
}

template <int Rank>
Verdict plan_product(Job& job, const at::Tensor& first, const at::Tensor& second) {
  return take_product(job, first, second, Rank, nullptr, {});
}

template <int Rank>
Verdict plan_added_product(Job& job, const at::Tensor& addend, const at::Tensor& first,
                           const at::Tensor& second, const at::Scalar& beta,
                           const at::Scalar& alpha) {
  const auto is_moderate = [](const at::Scalar& number) {
    return !number.isComplex() && std::abs(number.toDouble()) < 6e4;
  };
  if (!is_moderate(alpha) || !is_moderate(beta) || alpha.toFloat() == 0) return Verdict::arguments;
  return take_product(job, first, second, Rank, &addend,
                      {.scale = alpha.toFloat(), .addend_scale = beta.toFloat()});
}

Verdict plan_vector_product(Job& job, const at::Tensor& matrix, const at::Tensor& vector) {
  GEMCUT_REQUIRE(judge_factors(matrix, vector));
  if (matrix.dim() != 2 || vector.sizes() != matrix.sizes().slice(1)) return Verdict::arguments;
  return take_rounded(
      job, matrix.device(), {{matrix.size(0), matrix.scalar_type()}}, [&](const Context& context) {
        matmul(input_view(matrix), viewed_as(vector, {vector.size(0), 1}, {vector.stride(0), 0}),
               viewed_as(job.result(), {matrix.size(0), 1}), {.is_invariant = is_invariant()},
               context);
      });
}

/// Stock adds the bias in a step of its own for some layouts, which would round twice.
Verdict plan_linear(Job& job, const at::Tensor& input, const at::Tensor& weight,
                    const OptionalTensor& bias) {
  if (!is_plain(input) || !is_plain(weight) || input.dim() == 0 || weight.dim() != 2 ||
      input.numel() == 0 || input.size(-1) != weight.size(1))
    return Verdict::layout;
  const std::int64_t depth = weight.size(1);
  const std::int64_t rows = input.numel() / depth;
  const std::int64_t columns = weight.size(0);
  // This comes first, since the tiniest calls pay for all that is before it.
  if (!gains(input, {1, rows, columns, depth, lies_along(input, -1), lies_along(weight, 1)}) ||
      needs_stocks_order(input) || needs_stocks_order(weight))
    return Verdict::layout;
  if (needs_gradient(input) || needs_gradient(weight) || !is_bare(bias) ||
      judge_factors(input, weight) != Verdict::ours ||
      (is_given(bias) &&
       (bias->sizes() != weight.sizes().slice(0, 1) || judge_like(input, *bias) != Verdict::ours)))
    return Verdict::layout;
  const at::DimVector sizes = sizes_of_product(input, columns);
  return take_rounded(
      job, input.device(), {{sizes, input.scalar_type()}}, [&](const Context& context) {
        const at::Tensor flat = input.is_contiguous() ? input : input.reshape({rows, depth});
        ProductOptions options{.is_invariant = is_invariant()};
        if (is_given(bias))
          options.addend = viewed_as(*bias, {rows, columns}, {0, bias->stride(0)});
        matmul(input.is_contiguous() ? viewed_as(flat, {rows, depth}) : input_view(flat),
               viewed_as(weight, {depth, columns}, {weight.stride(1), weight.stride(0)}),
               viewed_as(job.result(), {rows, columns}), options, context);
      });
}

Verdict plan_integer_product(Job& job, const at::Tensor& first, const at::Tensor& second) {
  for (const at::Tensor* const each : {&first, &second}) {
    GEMCUT_REQUIRE(each->scalar_type() == at::kChar ? judge_memory(*each) : Verdict::dtype);
    if (each->numel() == 0 || !each->is_cpu()) return Verdict::arguments;
  }
  if (!fit(first, second, 2)) return Verdict::arguments;
  const at::DimVector sizes = sizes_of_product(first, second.size(1));
  if (job.has_targets() &&
      (job.result().sizes() != at::IntArrayRef(sizes) || !job.result().is_contiguous()))
    return Verdict::arguments;
  // oneDNN's sums saturate where it may not use byte dot products.
  static Probe probe;
  GEMCUT_REQUIRE(probe.judge(first, [](at::TensorOptions options, const at::Generator& generator) {
    const at::Tensor bytes = trial_numbers({64, 64}, options, generator);
    return std::vector{at::_ops::_int_mm::call(bytes.narrow(0, 0, 4), bytes.t())};
  }));
  return job.take(first.device(), {{sizes, at::kInt}}, [&](const Context& context) {
    matmul(input_view(first), input_view(second), output_view(job.result()), {}, context);
  });
}

/// Stock refuses other strides.
bool has_aligned_lines(const at::Tensor& matrix) {
  const auto has_lines = [&](int inner, int outer) {
    return matrix.stride(inner) == 1 && matrix.stride(outer) >= matrix.size(inner);
  };
  if (!has_lines(-2, -1) && !has_lines(-1, -2)) return false;
  return matrix.stride(has_lines(-2, -1) ? -1 : -2) * matrix.element_size() % 16 == 0;
}

Verdict plan_grouped_product(Job& job, const at::Tensor& first, const at::Tensor& second,
                             const OptionalTensor& offsets, const OptionalTensor& bias,
                             std::optional<at::ScalarType> dtype) {
  GEMCUT_REQUIRE(judge_factors(first, second));
  // For the other forms, stock loops over `mm` or calls `bmm`, which reach our kernels anyway.
  if (first.dim() != 2 || second.dim() != 3 || first.size(1) != second.size(1) || bias ||
      dtype.value_or(first.scalar_type()) != first.scalar_type() || !is_given(offsets) ||
      !offsets->is_cpu() || offsets->scalar_type() != at::kInt ||
      offsets->sizes() != second.sizes().slice(0, 1) || offsets->stride(0) != 1 ||
      !has_aligned_lines(first) || !has_aligned_lines(second))
    return Verdict::arguments;
  const auto* const given = static_cast<const std::int32_t*>(offsets->const_data_ptr());
  const std::vector<std::int64_t> ends(given, given + offsets->numel());
  const std::int64_t rows = first.size(0);
  const std::int64_t columns = second.size(2);
  if (!std::ranges::is_sorted(ends) || ends.front() < 0 || ends.back() > rows)
    return Verdict::arguments;
  const auto multiple = static_cast<std::int64_t>(16 / first.element_size());
  const std::array<std::int64_t, 2> strides{(columns + multiple - 1) / multiple * multiple, 1};
  // Stock leaves the rows after the last group as it finds them, so those calls can't be checked.
  job.ties = ends.back() < rows ? Ties::updates : Ties::rounding;
  return job.take(
      first.device(), {{{rows, columns}, first.scalar_type(), strides}},
      [&](const Context& context) {
        const auto part_of = [](const at::Tensor& tensor, std::int64_t place, std::int64_t height) {
          const View whole =
              viewed_as(tensor, {height, tensor.size(-1)}, {tensor.stride(-2), tensor.stride(-1)});
          return View(static_cast<std::byte*>(whole.data()) +
                          place * tensor.stride(0) * tensor.element_size(),
                      whole.dtype(), whole.sizes(), whole.strides());
        };
        for (std::int64_t group = 0, start = 0; group < std::ssize(ends); start = ends[group++]) {
          if (ends[group] == start) continue;
          matmul(part_of(first, start, ends[group] - start), part_of(second, group, second.size(1)),
                 part_of(job.result(), start, ends[group] - start),
                 {.is_invariant = is_invariant()}, context);
        }
        if (ends.back() < rows) job.result().slice(0, ends.back()).zero_();
      });
}

Verdict plan_distances(Job& job, const at::Tensor& first, const at::Tensor& second, double order,
                       std::optional<std::int64_t> mode) {
  GEMCUT_REQUIRE(first.scalar_type() == at::kFloat ? judge_factors(first, second) : Verdict::dtype);
  if (first.dim() < 2 || second.dim() < 2 || first.size(-1) != second.size(-1) ||
      mode.value_or(0) < 0 || mode.value_or(0) > 2 ||
      (order != 1 && order != 2 && order != HUGE_VAL))
    return Verdict::arguments;
  const at::IntArrayRef batch = first.sizes().slice(0, first.dim() - 2);
  const at::IntArrayRef other_batch = second.sizes().slice(0, second.dim() - 2);
  if (!at::are_expandable(batch, other_batch)) return Verdict::arguments;
  const auto with_batch = [all =
                               at::infer_size_dimvector(batch, other_batch)](at::IntArrayRef last) {
    at::DimVector sizes = all;
    sizes.append(last.begin(), last.end());
    return sizes;
  };
  Metric metric = order == 1 ? Metric::manhattan : Metric::euclidean;
  if (order > 2) metric = Metric::chebyshev;
  return take_rounded(
      job, first.device(), {{with_batch({first.size(-2), second.size(-2)}), at::kFloat}},
      [&](const Context& context) {
        distances(*broadcast_to(first, with_batch({first.size(-2), first.size(-1)})),
                  *broadcast_to(second, with_batch({second.size(-2), first.size(-1)})), metric,
                  output_view(job.result()), context);
      });
}

Verdict plan_convolution(Job& job, const at::Tensor& input, const at::Tensor& weight,
                         const OptionalTensor& bias, at::SymIntArrayRef strides,
                         at::SymIntArrayRef paddings, at::SymIntArrayRef dilations,
                         bool /*is_transposed*/, at::SymIntArrayRef output_paddings,
                         const c10::SymInt& /*groups*/) {
  constexpr std::int64_t kMostSpan = 1 << 16;
  GEMCUT_REQUIRE(judge_factors(input, weight));
  if (is_given(bias)) GEMCUT_REQUIRE(judge_like(input, *bias));
  if (paddings.size() != 1 || dilations.size() != 1 || output_paddings.size() != 1 ||
      output_paddings[0] != 0 || (is_given(bias) && bias->sizes() != weight.sizes().slice(0, 1)))
    return Verdict::arguments;
  ConvolutionOptions options{.stride = strides[0].expect_int(),
                             .padding = paddings[0].expect_int(),
                             .dilation = dilations[0].expect_int()};
  const std::int64_t taps = weight.size(2);
  if (options.stride < 1 || options.dilation < 1 || options.padding < 0 ||
      std::max({options.stride, options.dilation, options.padding, taps}) > kMostSpan ||
      (taps - 1) * options.dilation >= std::min(kMostSpan, input.size(2) + 2 * options.padding))
    return Verdict::arguments;
  const std::int64_t spare =
      input.size(2) + 2 * options.padding - (taps - 1) * options.dilation - 1;
  return take_rounded(
      job, input.device(),
      {{{input.size(0), input.size(1), spare / options.stride + 1}, input.scalar_type()}},
      [&](const Context& context) {
        if (is_given(bias)) options.bias = input_view(*bias);
        convolve_channels(
            input_view(input),
            viewed_as(weight, {weight.size(0), taps}, {weight.stride(0), weight.stride(2)}),
            output_view(job.result()), options, context);
      });
}

}  // namespace

GEMCUT_BIND(product, bindings) {
  bindings.where_it_gains<ops::mm, ops::mm_out>(product_gains, plan_product<2>);
  bindings.where_it_gains<ops::bmm, ops::bmm_out>(product_gains, plan_product<3>);
  bindings.where_it_gains<ops::addmm, ops::addmm_out>(added_product_gains, plan_added_product<2>);
  bindings.where_it_gains<ops::baddbmm, ops::baddbmm_out>(added_product_gains,
                                                          plan_added_product<3>);
  bindings.where_it_gains<ops::mv>(vector_product_gains, plan_vector_product);
  bindings.as_composite<ops::linear>(plan_linear, {"mm", "addmm", "bmm"});
  bindings.where_it_gains<ops::_int_mm, ops::_int_mm_out>(integer_product_gains,
                                                          plan_integer_product);
  bindings.where_it_gains<ops::_grouped_mm>(grouped_product_gains, plan_grouped_product);
  bindings.where_it_gains<ops::_cdist_forward>(distances_gain, plan_distances);
  bindings.where_it_gains<ops::convolution>(convolution_gains, plan_convolution);
  bindings.as_composite<ops::scaled_dot_product_attention>(plan_attention, {});
  bindings.where_it_gains<ops::_scaled_dot_product_flash_attention_for_cpu>(flash_attention_gains,
                                                                            plan_flash_attention);
}

}  // namespace gemcut::torch_adapter::product_family
