// The fast tier's rule: against float64, the RMS and the largest error of a row are at most twice
// stock's, plus a unit in the last place at the row's scale.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/ops/cat_ops.h>

#include <cfloat>
#include <string>

namespace gemcut::torch_adapter {

/// Fewer errors say more about luck than about accuracy, so shorter rows are pooled.
inline constexpr std::int64_t kLeastPool = 64;

/// A row for each pool. The last one may overlap the one before it.
inline at::Tensor pools_of(const at::Tensor& numbers, bool pools_rows) {
  const std::int64_t count = numbers.numel();
  const std::int64_t row = numbers.dim() > 0 ? numbers.size(-1) : 1;
  const std::int64_t size =
      std::min((pools_rows ? kLeastPool : (kLeastPool + row - 1) / row) * row, count);
  const at::Tensor flat = numbers.flatten();
  at::Tensor whole = flat.narrow(0, 0, count / size * size).view({-1, size});
  if (count % size == 0) return whole;
  const std::array parts{whole, flat.narrow(0, count - size, size).unsqueeze(0)};
  return at::_ops::cat::call(at::TensorList(parts), 0);
}

/// Describes how our result breaks the rule, or is empty if it doesn't. `scale` may give a lower
/// limit for each element's scale. With `pools_rows`, a row's errors count as one, since they all
/// come from the same few roundings. No sum has more than `terms` terms.
inline std::string shortfall_in_accuracy(const at::Tensor& ours, const at::Tensor& stocks,
                                         const at::Tensor& exact, const at::Tensor& scale,
                                         bool pools_rows, std::int64_t terms) {
  const auto agree = [](const at::Tensor& a, const at::Tensor& b) {
    return a.eq(b).logical_or(a.isnan().logical_and(b.isnan()));
  };
  const at::Tensor is_finite =
      ours.isfinite().logical_and(stocks.isfinite()).logical_and(exact.isfinite());
  // Stock may overflow on its way to a finite result.
  const at::Tensor is_excused = agree(ours, stocks)
                                    .logical_or(agree(ours, exact.to(ours.scalar_type())))
                                    .logical_or(ours.isfinite().logical_and(exact.isfinite()))
                                    .logical_or(ours.isfinite().logical_and(stocks.isfinite()));
  if (!is_excused.all().item<bool>())
    return "has NaNs or infinities where stock's has others, or none";

  const auto finite_sizes = [&](const at::Tensor& numbers) {
    return pools_of(numbers.abs().where(is_finite, 0), pools_rows);
  };
  at::Tensor scales = finite_sizes(exact).amax(1);
  if (scale.defined()) scales = scales.maximum(finite_sizes(scale).nan_to_num(0, 0).amax(1));
  const at::ScalarType dtype = ours.scalar_type();
  double unit = dtype == at::kDouble ? DBL_EPSILON : FLT_EPSILON;
  if (ours.element_size() == 2) unit = dtype == at::kHalf ? 0x1p-10 : 0x1p-7;
  // For float64, the reference is stock's own result, so stock seems to have no error at all.
  // Its own grows with a sum's terms, since it may add them one after the other.
  if (exact.scalar_type() == dtype)
    unit *= dtype == at::kDouble ? std::max(1024.0, static_cast<double>(terms) / 4) : 1024;
  // In float32, one rounding of a large score is many units, and a few rows can't even that out.
  if (pools_rows && dtype == at::kFloat && ours.numel() < kLeastPool * ours.size(-1)) unit *= 64;
  double least_normal = dtype == at::kDouble ? DBL_MIN : FLT_MIN;
  if (dtype == at::kHalf) least_normal = 0x1p-14;
  const at::Tensor units = scales.to(at::kDouble).clamp_min(least_normal).mul(unit);
  const at::Tensor own = finite_sizes(ours.to(at::kDouble).sub(exact)).div(units.unsqueeze(1));
  const at::Tensor others = finite_sizes(stocks.to(at::kDouble).sub(exact)).div(units.unsqueeze(1));
  for (const bool is_rms : {false, true}) {
    const auto error_of = [is_rms](const at::Tensor& errors) {
      return is_rms ? errors.square().mean(1).sqrt() : errors.amax(1);
    };
    const at::Tensor excess = error_of(own).sub(error_of(others), 2);
    const std::int64_t worst = excess.argmax().item().toLong();
    if (excess[worst].item<double>() <= 1) continue;
    return c10::str("has ", is_rms ? "an RMS" : "a largest", " error of ",
                    error_of(own)[worst].item<float>(), " units in the last place in row ", worst,
                    ", where stock's has ", error_of(others)[worst].item<float>());
  }
  return "";
}

}  // namespace gemcut::torch_adapter
