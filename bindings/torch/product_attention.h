// Scaled dot-product attention. On the CPU, stock's flash operator is hooked, so its backward
// kernel follows ours. The composite takes the calls that would not reach that one, and a GPU's.
#pragma once

#include <ATen/ExpandUtils.h>
#include <ATen/ops/_scaled_dot_product_flash_attention_for_cpu_ops.h>
#include <ATen/ops/scaled_dot_product_attention_ops.h>

#include "gemcut/product.h"
#include "product_gains.h"

namespace gemcut::torch_adapter::product_family {

inline bool attention_gains(const at::Tensor& queries, const at::Tensor& keys) {
  if (queries.dim() < 2 || keys.dim() < 2 || !is_narrow_float(queries)) return false;
  if (takes_every_product(queries)) return true;
  if (queries.is_cuda()) {
    return queries.size(-2) == 1 && (queries.scalar_type() == at::kFloat || keys.size(-2) <= 128 ||
                                     (lies_along(queries, -1) && lies_along(keys, -1)));
  }
  if (queries.size(-2) > 4) return !has_tiles(queries);
  // One head is one task for us, and stock's float32 product is quicker on one thread.
  if (queries.scalar_type() == at::kFloat && keys.size(-2) >= 1024 &&
      queries.numel() == queries.size(-2) * queries.size(-1))
    return false;
  // So few queries don't repay a copy of the keys, which stock's float32 product reads as they lie.
  return queries.scalar_type() != at::kFloat || keys.stride(-2) != 1;
}

/// The view with four dimensions, by adding leading ones of size 1.
inline View as_heads(const View& view) {
  Dims sizes{1, 1, 1, 1};
  Dims strides{0, 0, 0, 0};
  for (int dim = 0; dim < view.rank(); ++dim) {
    sizes[4 - view.rank() + dim] = view.sizes()[dim];
    strides[4 - view.rank() + dim] = view.strides()[dim];
  }
  return {view.data(), view.dtype(), sizes, strides, view.device()};
}

struct Attention {
  const at::Tensor& queries;
  const at::Tensor& keys;
  const at::Tensor& values;
  const OptionalTensor& mask;
  bool is_causal;
  std::optional<double> scale;
  bool may_group;

  /// The result lies like the queries if `follows_queries`, and is contiguous otherwise.
  Verdict take(Job& job, bool follows_queries, bool has_log_sums) const {
    GEMCUT_REQUIRE(judge_factors(queries, keys));
    GEMCUT_REQUIRE(judge_like(queries, values));
    const std::int64_t rank = queries.dim();
    if (rank > 4 || keys.dim() != rank || values.dim() != rank) return Verdict::dimensions;
    const bool heads_fit = rank == 2 || (may_group ? queries.size(-3) % keys.size(-3) == 0
                                                   : queries.size(-3) == keys.size(-3));
    if (keys.sizes().slice(0, rank - 1) != values.sizes().slice(0, rank - 1) ||
        keys.size(-1) != queries.size(-1) || !heads_fit ||
        (rank == 4 && keys.size(0) != queries.size(0)) ||
        (queries.is_cuda() && std::max(keys.size(-1), values.size(-1)) > 256))
      return Verdict::arguments;
    AttentionOptions options{.is_causal = is_causal, .is_invariant = is_invariant()};
    if (scale) options.scale = static_cast<float>(*scale);
    at::DimVector sizes(queries.sizes());
    if (is_given(mask)) {
      const at::ScalarType dtype = mask->scalar_type();
      const bool is_allowed =
          dtype == queries.scalar_type() || dtype == (has_log_sums ? at::kFloat : at::kBool);
      GEMCUT_REQUIRE(is_allowed ? judge_memory(*mask) : Verdict::dtype);
      sizes.back() = keys.size(-2);
      const std::optional<View> spread = broadcast_to(*mask, sizes);
      if (!spread || mask->device() != queries.device() || mask->dim() < 2)
        return Verdict::arguments;
      options.mask = as_heads(*spread);
    }
    sizes.back() = values.size(-1);
    at::DimVector strides;
    if (follows_queries) {
      strides = queries.is_non_overlapping_and_dense()
                    ? at::DimVector(queries.strides())
                    : at::DimVector(at::infer_dense_strides(sizes, queries.strides()));
    }
    const auto work = [&](const Context& context) {
      if (has_log_sums) options.log_sums = output_view(job.result(1));
      attend(as_heads(input_view(queries)), as_heads(input_view(keys)),
             as_heads(input_view(values)), as_heads(output_view(job.result())), options, context);
    };
    const Form output{sizes, queries.scalar_type(), strides};
    if (!has_log_sums) return take_rounded(job, queries.device(), {output}, work);
    return take_rounded(
        job, queries.device(),
        {output, {queries.sizes().slice(0, 3), at::kFloat, {sizes[1] * sizes[2], 1, sizes[1]}}},
        work);
  }
};

inline bool flash_attention_gains(const at::Tensor& queries, const at::Tensor& keys,
                                  const at::Tensor& /*values*/, double /*dropout*/,
                                  bool /*is_causal*/, const OptionalTensor& /*mask*/,
                                  std::optional<double> /*scale*/) {
  return queries.is_cpu() && attention_gains(queries, keys);
}

inline Verdict plan_flash_attention(Job& job, const at::Tensor& queries, const at::Tensor& keys,
                                    const at::Tensor& values, double dropout, bool is_causal,
                                    const OptionalTensor& mask, std::optional<double> scale) {
  if (queries.dim() != 4 || values.dim() != 4 || values.size(3) != queries.size(3) ||
      dropout != 0 || (is_given(mask) && mask->dim() != 2 && mask->dim() != 4))
    return Verdict::arguments;
  return Attention{queries, keys, values, mask, is_causal, scale, true}.take(job, true, true);
}

inline Verdict plan_attention(Job& job, const at::Tensor& queries, const at::Tensor& keys,
                              const at::Tensor& values, const OptionalTensor& mask, double dropout,
                              bool is_causal, std::optional<double> scale, bool may_group) {
  if (!is_bare(queries) || !is_bare(keys) || !is_bare(values) || !is_bare(mask) || dropout != 0 ||
      (is_causal && is_given(mask)) || !attention_gains(queries, keys) || values.dim() < 2)
    return Verdict::layout;
  const bool is_fused = queries.dim() == 4 && values.size(-1) == queries.size(-1) &&
                        queries.stride(-1) == 1 && keys.stride(-1) == 1 && values.stride(-1) == 1 &&
                        (!is_given(mask) || mask->dim() == 2 || mask->dim() == 4);
  // Stock's GPU back ends lay out heads and queries in different orders. With one query the strides
  // come to the same.
  if (queries.is_cuda() && (queries.size(-2) > 1 || !queries.is_contiguous()))
    return Verdict::layout;
  const Verdict verdict = Attention{queries, keys, values, mask, is_causal, scale, may_group}.take(
      job, is_fused, false);
  return verdict == Verdict::ours ? verdict : Verdict::layout;
}

}  // namespace gemcut::torch_adapter::product_family
