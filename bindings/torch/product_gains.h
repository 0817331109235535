// Which products gain from our kernels. Stock keeps those that its libraries do as quickly.
#pragma once

#include <ATen/Context.h>
#include <ATen/Version.h>

#include "gemcut/detail/product.h"
#include "hooks/fast.h"
#include "hooks/probe.h"

namespace gemcut::torch_adapter::product_family {

inline Verdict judge_factors(const at::Tensor& first, const at::Tensor& second) {
  GEMCUT_REQUIRE(first.scalar_type() != at::kDouble ? judge_real(first) : Verdict::dtype);
  return judge_like(first, second);
}

/// Batch invariance doesn't cover products on a GPU.
inline bool takes_every_product(const at::Tensor& like) {
  return like.is_cpu() ? takes_every_call() : takes_small_calls();
}

inline bool is_narrow_float(const at::Tensor& tensor) {
  return is_half(tensor.scalar_type()) || tensor.scalar_type() == at::kFloat;
}

/// Whether stock has AMX for this dtype.
inline bool has_tiles(const at::Tensor& like) {
  const detail::ProductUnits units = detail::product_units();
  return (like.scalar_type() == at::kBFloat16 && units.has_bfloat16_tiles) ||
         (like.scalar_type() == at::kHalf && units.has_float16_tiles);
}

/// Of a 16-bit float.
inline bool has_onednn_for(const at::Tensor& like) {
  static const bool has_bfloat16 = at::get_cpu_capability() == "AVX512" && at::hasMKLDNN();
  return has_bfloat16 &&
         (like.scalar_type() == at::kBFloat16 || detail::product_units().has_bfloat16_tiles);
}

/// Whether it is contiguous along `dim`, and on a GPU can be read 16 bytes at a time.
inline bool lies_along(const at::Tensor& tensor, std::int64_t dim) {
  if (tensor.stride(dim) != 1) return false;
  const auto is_aligned = [](std::int64_t step) { return step == 1 || step % 8 == 0; };
  return !tensor.is_cuda() || (tensor.size(dim) % 8 == 0 && tensor.storage_offset() % 8 == 0 &&
                               std::ranges::all_of(tensor.strides(), is_aligned));
}

struct ProductShape {
  std::int64_t batch;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t depth;
  /// Whether each matrix is contiguous along the dimension that is summed over.
  bool has_deep_rows;
  bool has_deep_columns;
};

inline bool gains(const at::Tensor& like, const ProductShape& shape) {
  if (!is_narrow_float(like)) return false;
  if (takes_every_product(like)) return true;
  const auto [batch, rows, columns, depth, has_deep_rows, has_deep_columns] = shape;
  const std::int64_t longest = std::max({rows, columns, depth});
  if (like.is_cuda()) {
    if (longest <= 8) return batch > 1;
    if (batch > 1 || rows > 8 || !has_deep_rows || !has_deep_columns || depth < 1024 ||
        columns < 1024)
      return false;
    return columns * depth <= 1 << 22 || (like.scalar_type() == at::kFloat ? rows >= 2 : rows <= 2);
  }
  if (longest <= 8) return batch >= 64;
  const detail::ProductUnits units = detail::product_units();
  const std::int64_t shorter = std::min(rows, columns);
  // In a product of about a microsecond, our set-up would make us slower.
  if (batch * rows * columns * depth <= (shorter <= 8 ? 4096 : 512)) return false;
  const bool lies_deep = rows <= columns ? has_deep_columns : has_deep_rows;
  const bool has_dots = depth >= 64 && lies_deep;
  // Stock has loops of its own for a few dot products, and we work on four at a time.
  if (shorter == 1 && has_deep_rows && has_deep_columns &&
      (rows * columns < 4 || batch * rows * columns * depth <= 16384))
    return false;
  if (like.scalar_type() == at::kFloat) {
    // Our tiles need several results, and we don't split one sum among threads.
    if (rows * columns < (shorter == 1 ? 256 : 32) || depth == 1) return false;
    // MKL doesn't use AVX-512 on AMD's processors.
    if (units.is_amd && at::hasMKL()) {
      const std::int64_t size = rows * columns * depth;
      if (shorter > 1 || batch > 1 || !lies_deep) return shorter > 1 || has_dots || size >= 1 << 19;
      // One vector doesn't repay our copy of shallow or ragged rows.
      return has_dots && (depth % 16 == 0 || depth > 1024 || size >= 1 << 22);
    }
    // MKL reads the matrix at the speed of memory for one or two rows. We first copy a matrix whose
    // depth is no whole number of vectors.
    const bool repays_copy = depth % 16 == 0 || depth >= 4096 || shorter >= 8;
    return has_dots && repays_copy && shorter > (batch > 1 ? 0 : 2) &&
           shorter <= (has_deep_rows && has_deep_columns ? 16 : 4);
  }
  // We copy a few columns of a deep matrix slowly, and give a few results to one thread. Here stock
  // has vector code for both.
  if (depth >= 4096 && (has_deep_columns ? batch * rows * columns < 16 : columns < 32) &&
      has_onednn_for(like))
    return false;
  if (has_tiles(like)) return has_dots && shorter <= 8;
  // Every processor with AMX has float16 vectors too, and oneDNN uses them.
  if (units.has_bfloat16_tiles) return has_dots && shorter <= 16;
  if (like.scalar_type() == at::kHalf || !units.has_bfloat16_dots) return true;
  return shorter <= 32 && (has_dots || (batch == 1 && rows * columns * depth <= shorter << 16));
}

/// An expanded matrix has rank one, so a whole row of results may cancel together. The order of the
/// additions then decides the row's float32 error, and only stock's order is as accurate.
inline bool needs_stocks_order(const at::Tensor& factor) {
  const at::IntArrayRef strides = factor.strides();
  return (strides.back() == 0 || (strides.size() > 1 && strides[strides.size() - 2] == 0)) &&
         factor.scalar_type() == at::kFloat && !takes_every_product(factor);
}

inline bool product_gains(const at::Tensor& first, const at::Tensor& second) {
  return first.dim() >= 2 && second.dim() >= 2 &&
         gains(first, {first.dim() > 2 ? first.size(0) : 1, first.size(-2), second.size(-1),
                       first.size(-1), lies_along(first, -1), lies_along(second, -2)}) &&
         !needs_stocks_order(first) && !needs_stocks_order(second);
}

inline bool added_product_gains(const at::Tensor& /*addend*/, const at::Tensor& first,
                                const at::Tensor& second, const at::Scalar& /*beta*/,
                                const at::Scalar& /*alpha*/) {
  return product_gains(first, second);
}

inline bool vector_product_gains(const at::Tensor& matrix, const at::Tensor& vector) {
  return matrix.dim() == 2 && vector.dim() == 1 &&
         gains(matrix, {1, 1, matrix.size(0), matrix.size(1), vector.stride(0) == 1,
                        matrix.stride(1) == 1}) &&
         !needs_stocks_order(matrix);
}

inline bool integer_product_gains(const at::Tensor& first, const at::Tensor& second) {
  if (!first.is_cpu() || first.dim() != 2 || second.dim() != 2) return false;
  if (takes_small_calls()) return true;
  if (detail::product_units().has_byte_dots) return false;
  // Later versions have oneDNN for AVX2 too, which is slow only to start.
  return kTorchVersion < 214 || first.size(0) <= (second.stride(0) == 1 ? 4 : 64);
}

inline bool grouped_product_gains(const at::Tensor& first, const at::Tensor& second,
                                  const OptionalTensor& /*offsets*/, const OptionalTensor& /*bias*/,
                                  std::optional<at::ScalarType> /*dtype*/) {
  return first.is_cpu() && first.dim() == 2 && second.dim() == 3 && second.size(0) > 0 &&
         gains(first, {1, first.size(0) / second.size(0) + 1, second.size(2), first.size(1),
                       first.stride(1) == 1, second.stride(1) == 1});
}

inline bool distances_gain(const at::Tensor& first, const at::Tensor& second, double /*order*/,
                           std::optional<std::int64_t> /*mode*/) {
  if (takes_every_product(first)) return true;
  if (first.dim() < 2 || second.dim() < 2) return false;
  const std::int64_t pairs = first.size(-2) * second.size(-2);
  // A GPU's tiles go through the depth one after the other, so long rows need many.
  return pairs >= 256 && (first.is_cpu() || first.size(-1) <= 64 ||
                          (std::min(first.size(-2), second.size(-2)) >= 64 && pairs >= 1 << 16));
}

/// We have kernels only for depthwise convolutions in one dimension.
inline bool convolution_gains(const at::Tensor& input, const at::Tensor& weight,
                              const OptionalTensor& /*bias*/, at::SymIntArrayRef strides,
                              at::SymIntArrayRef paddings, at::SymIntArrayRef dilations,
                              bool is_transposed, at::SymIntArrayRef /*output_paddings*/,
                              const c10::SymInt& groups) {
  const bool is_depthwise = input.dim() == 3 && weight.dim() == 3 && !is_transposed &&
                            strides.size() == 1 && paddings.size() == 1 &&
                            groups == input.size(1) && groups == weight.size(0) &&
                            weight.size(1) == 1;
  if (!is_depthwise || !is_narrow_float(input)) return false;
  if (takes_every_product(input)) return true;
  if (groups == 1 || strides[0] != 1) return false;
  if (input.is_cpu()) {
    // Where oneDNN lacks the dtype, stock makes a call for each channel.
    if (is_half(input.scalar_type()) && !has_onednn_for(input)) return true;
    // Our vectors run along a channel's results.
    return input.size(2) >= 16 && paddings[0] >= (weight.size(2) - input.size(2)) / 2 + 4;
  }
  // Only our staged kernel is quick with more taps. cuDNN has float16 kernels for the longest.
  if (weight.size(2) > 8) {
    return weight.size(2) <= (input.scalar_type() == at::kHalf ? 16 : 32) &&
           dilations.size() == 1 && dilations[0] <= 2 && input.is_contiguous() &&
           input.size(2) >= 32 + 2 * weight.size(2);
  }
  return (input.stride(2) == 1 && input.size(2) >= 8) || input.numel() <= 1 << 19;
}

}  // namespace gemcut::torch_adapter::product_family
