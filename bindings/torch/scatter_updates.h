// What all scatters share, whatever the form of their indices: means, and what stock leaves open.
#pragma once

#include <ATen/Context.h>

#include <limits>

#include "gemcut/detail/ties.h"
#include "gemcut/scatter.h"
#include "hooks/job.h"
#include "hooks/moves.h"
#include "hooks/scalars.h"

namespace gemcut::torch_adapter::scatter_family {

/// Calls the core with the call's indices. The tensors may have another dtype than the call's, and
/// the output may have size 1 along the dimensions that are `counted_alike`.
using Send =
    c10::function_ref<void(const Moves&, const at::Tensor& input, const at::Tensor& source,
                           const at::Tensor& output, const ScatterOptions&, const Context&)>;

inline bool is_deterministic() { return at::globalContext().deterministicAlgorithms(); }

inline bool is_half(const at::Tensor& tensor) {
  return tensor.is_floating_point() && tensor.element_size() == 2;
}

struct Updates {
  const at::Tensor& input;
  const at::Tensor& source;
  ScatterOptions options;
  bool averages = false;
  /// Whether stock's threads may reach a place in any order.
  bool is_unordered = input.is_cuda();
  /// The dimensions along which all places get equally many updates.
  DimSet counted_alike;
  bool rounds_counts_once = false;

  Verdict take(Job& job, Send send) {
    if (input.is_cuda() && is_unordered && is_deterministic()) return Verdict::deterministic;
    options.checks_first = job.has_targets();
    job.spares_targets = true;
    job.ties = ties();
    job.finds_ties = job.ties == Ties::bits;
    return job.take(
        input.device(), {{input.sizes(), input.scalar_type()}}, [&](const Context& context) {
          if (job.must_match_stock() && has_lookalikes(context)) {
            job.stocks_share = Share::all;
            return;
          }
          if (job.ties == Ties::updates && settings.checks) job.slack = slack(send, context);
          const at::Tensor& result = job.result();
          send(options.combine == Combine::assign ? Moves(input, true) : Moves::of_numbers(input),
               input, source, result, options, context);
          if (!averages) return;
          const at::Tensor divisors = counts(result, options.includes_input, send, context);
          // Only narrow counts can wrap round to zero.
          if (!options.includes_input || result.element_size() < 4)
            divisors.masked_fill_(divisors.eq(0), 1);
          result.is_floating_point() ? result.div_(divisors) : result.div_(divisors, "floor");
        });
  }

  /// How far two correct results may differ, for check mode. For every term, each may be off by
  /// half a unit in the last place of the sum of the magnitudes. A place that is assigned twice may
  /// hold anything. The tensor is undefined if there is no memory for it.
  [[nodiscard]] at::Tensor slack(Send send, const Context& context) const try {
    const at::Tensor like = input.new_empty({}, at::kDouble).expand(input.sizes());
    const at::Tensor terms = counts(like, false, send, context);
    if (options.combine == Combine::assign)
      return terms.gt(1).to(at::kDouble).masked_fill_(terms.gt(1), INFINITY);
    const at::Tensor magnitudes =
        input.abs().to(at::kDouble, false, true, at::MemoryFormat::Contiguous);
    ScatterOptions wide = options;
    wide.scale = std::abs(options.scale);
    send(Moves::of_numbers(magnitudes), magnitudes, source.abs().to(at::kDouble), magnitudes, wide,
         context);
    const auto bound = [&]<class T>(T) {
      using Limits = std::numeric_limits<T>;
      return magnitudes.mul(static_cast<double>(Limits::epsilon()))
          .add_(static_cast<double>(Limits::min()))
          .mul_(terms.gt(0).mul(terms.add(1)))
          .masked_fill_(magnitudes.gt(static_cast<double>(Limits::max())), INFINITY);
    };
    switch (c10::toRealValueType(input.scalar_type())) {
      case at::kHalf:
        return bound(at::Half());
      case at::kBFloat16:
        return bound(at::BFloat16());
      case at::kFloat:
        return bound(0.0F);
      default:
        return bound(0.0);
    }
  } catch (const c10::Error& error) {
    if (!is_out_of_memory(error)) throw;
    return {};
  }

 private:
  [[nodiscard]] Ties ties() const {
    const bool is_inexact = input.is_floating_point() || input.is_complex();
    if (options.combine >= Combine::max) return is_inexact ? Ties::bits : Ties::fixed;
    if (is_unordered && (options.combine == Combine::assign ? source.numel() > 1 : is_inexact))
      return Ties::updates;
    // Stock then takes even the untouched elements through float32, and loses a NaN's payload.
    return options.rounds_once && is_half(input) && input.is_cpu() ? Ties::bits : Ties::fixed;
  }

  [[nodiscard]] bool has_lookalikes(const Context& context) const {
    const detail::Lookalikes old = detail::find_lookalikes(input_view(input), context);
    const detail::Lookalikes sent = detail::find_lookalikes(input_view(source), context);
    return old.has_nan || sent.has_nan ||
           (options.combine >= Combine::max && (old.has_zero || sent.has_zero) &&
            (old.has_negative_zero || sent.has_negative_zero));
  }

  /// Stock counts in the result's dtype, where they may be rounded or wrap.
  [[nodiscard]] at::Tensor counts(const at::Tensor& like, bool includes_input, Send send,
                                  const Context& context) const {
    at::DimVector sizes(like.sizes());
    for (std::size_t dim = 0; dim < sizes.size(); ++dim) {
      if (counted_alike[dim]) sizes[dim] = std::min<std::int64_t>(sizes[dim], 1);
    }
    at::Tensor counted = like.new_full(sizes, includes_input ? 1 : 0);
    send(Moves::of_numbers(counted), counted, element_for(1, counted), counted,
         {.combine = Combine::sum,
          .wrap = options.wrap,
          .checks_first = false,
          .rounds_once = rounds_counts_once},
         context);
    return counted;
  }
};

}  // namespace gemcut::torch_adapter::scatter_family
