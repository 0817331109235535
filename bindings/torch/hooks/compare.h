// Finds what differs between our results and stock's, beyond the ties that stock leaves open.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/ops/view_as_real_ops.h>

#include <bit>
#include <string>

#include "call.h"

namespace gemcut::torch_adapter {

/// The elements' bits as signed integers, which every operator accepts.
inline at::Tensor bits_of(const at::Tensor& tensor) {
  if (tensor.is_complex()) return bits_of(at::_ops::view_as_real::call(tensor));
  constexpr std::array kByWidth{at::kChar, at::kShort, at::kInt, at::kLong};
  return tensor.view(kByWidth.at(std::countr_zero(static_cast<unsigned>(tensor.element_size()))));
}

/// All NaNs count as equal, and so do all true bytes. The two zeros count as equal only where they
/// can tie.
inline at::Tensor mismatches(const at::Tensor& ours, const at::Tensor& stocks, Ties ties) {
  if (ours.scalar_type() == at::kBool) return bits_of(ours).ne(0).ne(bits_of(stocks).ne(0));
  at::Tensor differ = bits_of(ours).ne(bits_of(stocks));
  if (!ours.is_floating_point() || ours.element_size() == 1) return differ;
  const at::Tensor are_nan = ours.isnan().logical_and(stocks.isnan());
  return (ties <= Ties::nans ? differ : ours.ne(stocks)).logical_and(are_nan.logical_not());
}

/// Replaces indices in the results with values that don't depend on how ties were broken.
inline Results without_tie_order(const Call& call, Results results) {
  if (call.ties == Ties::nan_entries && results[1].numel() > 0) {
    results[1] = results[0].take(results[1].clamp(0, results[0].numel() - 1));
  }
  if (call.ties < Ties::positions || call.ties == Ties::updates) return results;
  const at::Tensor& input = call.arguments.front().toTensor();
  if (input.dim() == 0 || input.numel() == 0) return results;
  const std::int64_t dim = c10::maybe_wrap_dim(call.argument("dim")->toInt(), input.dim());
  for (at::Tensor& result : results) {
    if (result.dim() < input.dim()) result = result.unsqueeze(dim);
  }
  const at::Tensor positions = results.back();
  if (positions.numel() == 0) return results;
  const at::Tensor inside = positions.clamp(0, input.size(dim) - 1);
  results.back() = bits_of(input).gather(dim, inside).view(input.scalar_type());

  if (call.ties == Ties::unordered_positions) {
    for (at::Tensor& result : results) result = std::get<0>(result.sort(dim));
  }
  if (call.ties == Ties::most_frequent && input.is_cuda()) {
    results.back() = mismatches(results.back(), results.front(), call.ties);
    results.front() = input.eq(results.front()).sum(dim, true);
  }
  const at::Tensor ordered = std::get<0>(positions.sort(dim));
  const at::Tensor is_repeat = ordered.slice(dim, 1).eq(ordered.slice(dim, 0, -1));
  results.push_back(is_repeat.any().logical_or(inside.ne(positions).any()));
  return results;
}

inline at::Tensor is_within(const at::Tensor& slack, const at::Tensor& ours,
                            const at::Tensor& stocks) {
  const at::ScalarType wide = ours.is_complex() ? at::kComplexDouble : at::kDouble;
  const at::Tensor is_near =
      ours.to(wide).sub(stocks.to(wide)).abs().le(slack).logical_or(slack.isinf());
  return ours.is_complex() ? is_near.unsqueeze(-1) : is_near;
}

inline bool have_same_strides(const at::Tensor& ours, const at::Tensor& stocks) {
  for (std::int64_t dim = 0; dim < ours.dim() && ours.numel() > 0; ++dim) {
    if (ours.size(dim) > 1 && ours.stride(dim) != stocks.stride(dim)) return false;
  }
  return true;
}

inline std::string difference_in_form(const at::Tensor& ours, const at::Tensor& stocks,
                                      bool is_new) {
  const auto against = [](const char* what, const auto& own, const auto& other) {
    return c10::str("has ", what, " ", own, " where stock's has ", other);
  };
  if (ours.scalar_type() != stocks.scalar_type()) {
    return against("dtype", ours.scalar_type(), stocks.scalar_type());
  }
  if (ours.sizes() != stocks.sizes()) return against("sizes", ours.sizes(), stocks.sizes());
  if (is_new && !have_same_strides(ours, stocks)) {
    return against("strides", ours.strides(), stocks.strides());
  }
  return "";
}

/// For results with no other difference. A NaN's payload doesn't count.
inline bool differ_in_ties(const Results& ours, const Results& stocks) {
  for (std::size_t i = 0; i < ours.size(); ++i) {
    if (mismatches(ours[i], stocks[i], Ties::fixed).any().item<bool>()) return true;
  }
  return false;
}

/// Describes the difference, or is empty if there is none. Strides are compared only if the results
/// `are_new`, since otherwise the caller chose them.
inline std::string difference(const Call& call, const Results& ours, const Results& stocks,
                              bool are_new) {
  for (std::size_t i = 0; i < ours.size(); ++i) {
    const std::string form = difference_in_form(ours[i], stocks[i], are_new);
    if (!form.empty()) return c10::str("result ", i, " ", form);
  }
  const Results own = without_tie_order(call, ours);
  const Results others = without_tie_order(call, stocks);
  for (std::size_t i = 0; i < own.size(); ++i) {
    at::Tensor wrong = mismatches(own[i], others[i], call.ties);
    if (call.ties == Ties::updates)
      wrong.logical_and_(is_within(call.slack, own[i], others[i]).logical_not());
    wrong = wrong.flatten();
    const std::int64_t count = wrong.sum().item().toLong();
    if (count == 0) continue;
    if (i == ours.size()) return "an index is repeated or out of range";
    return c10::str("result ", i, " differs in ", count, " of ", wrong.numel(),
                    " elements, first at number ", wrong.to(at::kByte).argmax().item().toLong());
  }
  return "";
}

}  // namespace gemcut::torch_adapter
