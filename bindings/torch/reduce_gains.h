// Which reductions gain from our kernels. Stock keeps those that it does as quickly.
#pragma once

#include "gemcut/detail/machine.h"
#include "gemcut/reduce.h"
#include "hooks/fast.h"

namespace gemcut::torch_adapter::reduce_family {

struct RowShape {
  std::int64_t size = 1;
  bool is_contiguous = false;           ///< Whether a reduced dimension has a stride of one.
  std::int64_t neighbours = INT64_MAX;  ///< The least stride of a reduced dimension.
  std::int64_t widest = 0;              ///< The greatest.
};

/// Bad dimensions are left for the plan to find.
inline RowShape shape_of_rows(const at::Tensor& input, at::OptionalIntArrayRef dims) {
  if (!dims || dims->empty() || input.dim() == 0) return {input.numel(), true};
  RowShape shape;
  for (const std::int64_t dim : *dims) {
    if (!has_dim(input, dim) || shape.size > input.numel()) break;
    shape.size *= input.size(dim);
    shape.is_contiguous |= input.stride(dim) == 1 && input.size(dim) > 1;
    if (input.size(dim) == 1) continue;
    shape.neighbours = std::min(shape.neighbours, input.stride(dim));
    shape.widest = std::max(shape.widest, input.stride(dim));
  }
  return shape;
}

/// The exact sum of the count family is quicker for many short rows.
inline bool suits_exact_tier(const at::Tensor& input, RowShape rows, Statistic statistic) {
  return statistic == Statistic::sum && !is_half(input.scalar_type()) && rows.is_contiguous &&
         rows.size < 128 && input.numel() >= 1024 * rows.size && input.is_contiguous();
}

inline bool gains_on_cpu(const at::Tensor& input, RowShape rows, Statistic statistic) {
  const bool has_halves = is_half(input.scalar_type());
  if (statistic == Statistic::product) return has_halves && input.numel() >= 1 << 14;
  if (statistic == Statistic::norm && input.numel() < 64) return false;
  if (statistic == Statistic::norm && !has_halves && rows.is_contiguous)
    return input.numel() >= (rows.size > 16 ? 4096 : 256);
  if (statistic > Statistic::product) return true;
  if (suits_exact_tier(input, rows, statistic)) return false;
  if (rows.is_contiguous && rows.size <= (has_halves ? 24 : 8)) return input.numel() >= 1024;
  // Stock is quicker while the caches hold the input. Beyond them our prefetching wins.
  std::int64_t least = has_halves ? 4 << 20 : 8 << 20;
  if (input.scalar_type() == at::kHalf && rows.is_contiguous) least = 32 << 20;
  return input.is_non_overlapping_and_dense() && input.numel() >= least &&
         (rows.is_contiguous ||
          (input.numel() >= 64 * rows.size && rows.neighbours * rows.size >= 256));
}

/// `streams` says that a kernel is compiled for this fold; the general one gains less.
inline bool gains_on_gpu(const at::Tensor& input, RowShape rows, Statistic statistic,
                         bool streams) {
  const std::int64_t count = input.numel();
  const bool is_variance = statistic == Statistic::variance;
  // These take us one launch, with less set-up than stock's.
  if (streams && rows.size > 4096 && rows.widest < rows.size && input.is_contiguous() &&
      input.scalar_type() != at::kDouble && detail::has_clusters(device_for(input)))
    return true;
  if (count <= 1 << 18) return rows.size <= (rows.is_contiguous ? 4096 : 128);
  if (!input.is_contiguous()) return false;
  if (!streams || input.scalar_type() == at::kDouble)
    return rows.is_contiguous && rows.size >= (is_variance ? 4 : 8) &&
           rows.size <= (is_variance ? 128 : 64);
  // Long rows take a second launch, which only a variance or a large input repays.
  if (rows.is_contiguous) return is_variance || rows.size <= 16384 || count >= 1 << 23;
  if (rows.neighbours < 64) return false;
  return is_variance ? rows.size >= 64 : rows.size >= 2048 && count >= 1 << 23;
}

inline bool gains(const at::Tensor& input, at::OptionalIntArrayRef dims, Statistic statistic,
                  bool streams = true) {
  if (!is_real(input.scalar_type())) return false;
  if (takes_every_call()) return true;
  const RowShape rows = shape_of_rows(input, dims);
  if (rows.size <= 1) return false;
  return input.is_cpu()
             ? gains_on_cpu(input, rows, statistic)
             : gains_on_gpu(input, rows, statistic, streams && statistic != Statistic::product);
}

inline bool is_euclidean(const at::Scalar& order) { return order.equal(2); }

inline bool sum_gains(const at::Tensor& input, at::OptionalIntArrayRef dims, bool /*keepdim*/,
                      std::optional<at::ScalarType> /*dtype*/) {
  return gains(input, dims, Statistic::sum);
}

inline bool mean_gains(const at::Tensor& input, at::OptionalIntArrayRef dims, bool /*keepdim*/,
                       std::optional<at::ScalarType> /*dtype*/) {
  return gains(input, dims, Statistic::mean);
}

inline bool whole_product_gains(const at::Tensor& input, std::optional<at::ScalarType> /*dtype*/) {
  return gains(input, {}, Statistic::product);
}

inline bool product_gains(const at::Tensor& input, std::int64_t dim, bool /*keepdim*/,
                          std::optional<at::ScalarType> /*dtype*/) {
  return gains(input, at::IntArrayRef(dim), Statistic::product);
}

inline bool spread_gains(const at::Tensor& input, at::OptionalIntArrayRef dims,
                         const std::optional<at::Scalar>& /*correction*/, bool /*keepdim*/) {
  return gains(input, dims, Statistic::variance);
}

inline bool vector_norm_gains(const at::Tensor& input, const at::Scalar& order,
                              at::OptionalIntArrayRef dims, bool /*keepdim*/,
                              std::optional<at::ScalarType> /*dtype*/) {
  return gains(input, dims, Statistic::norm, is_euclidean(order));
}

inline bool norm_gains(const at::Tensor& input, const std::optional<at::Scalar>& order,
                       at::IntArrayRef dims, bool /*keepdim*/) {
  return gains(input, dims, Statistic::norm, !order || is_euclidean(*order));
}

}  // namespace gemcut::torch_adapter::reduce_family
