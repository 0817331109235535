// The random fills on the CPU, from the very numbers that stock would draw. Its formulas depend on
// its build and on the processor too, so each is probed on every version.

#include "gemcut/detail/noise.h"

#include <ATen/core/Tensor.h>
#include <ATen/ops/bernoulli_ops.h>
#include <ATen/ops/exponential_ops.h>
#include <ATen/ops/normal_ops.h>
#include <ATen/ops/random_ops.h>
#include <ATen/ops/uniform_ops.h>

#include "hooks/generators.h"
#include "hooks/hook.h"
#include "hooks/probe.h"

namespace gemcut::torch_adapter::noise_family {
namespace {

/// For fewer elements, copying the generator's state costs more than we save.
constexpr std::int64_t kLeastElements = 256;
constexpr std::int64_t kLeastWideCount = 1 << 28;

template <class... Others>
bool gains(const at::Tensor& target, Others... /*others*/) {
  return target.numel() >= kLeastElements && target.is_cpu();
}

/// `fill` makes the trial's calls on the tensors that it asks for.
using Blank = c10::function_ref<at::Tensor()>;
using Fill = std::vector<at::Tensor> (*)(Blank, const at::Generator&);

Verdict take_fill(Job& job, const at::Tensor& target, const Distribution& distribution,
                  const OptionalGenerator& generator, Probe& probe, Fill fill) {
  GEMCUT_REQUIRE(judge_common_dtype(target));
  if (!target.is_non_overlapping_and_dense()) return Verdict::layout;
  GEMCUT_REQUIRE(judge_draw(target, generator));
  GEMCUT_REQUIRE(probe.judge(target, [&](at::TensorOptions options, const at::Generator& own) {
    return fill([&] { return new_contiguous({4099}, options.dtype().toScalarType(), at::kCPU); },
                own);
  }));
  return job.take(at::kCPU, {{target.sizes(), target.scalar_type()}}, [&](const Context& context) {
    prefer_huge_pages(target);
    with_state(generator, at::kCPU, [&](detail::TorchState state, Release) {
      detail::fill_random(output_view(target), distribution, state, context);
    });
  });
}

Verdict plan_uniform(Job& job, const at::Tensor& target, double low, double high,
                     const OptionalGenerator& generator) {
  if (!target.is_floating_point()) return Verdict::dtype;
  const double most = target.scalar_type() == at::kHalf ? 3e4 : 1e38;
  const bool is_moderate = -most < low && low < high && high < most;
  if (!is_moderate) return Verdict::arguments;
  static Probe probe;
  return take_fill(job, target, Uniform{low, high, kTorchVersion >= 214}, generator, probe,
                   [](Blank blank, const at::Generator& own) {
                     return std::vector{blank().uniform_(-0.7, 3.1, own),
                                        blank().uniform_(1, 1 + 0x1p-20, own),
                                        blank().uniform_(1, 1 + 0x1p-50, own)};
                   });
}

Verdict plan_normal(Job& job, const at::Tensor& target, double mean, double deviation,
                    const OptionalGenerator& generator) {
  if (!target.is_floating_point()) return Verdict::dtype;
  // Stock then draws by another method.
  if (!target.is_contiguous()) return Verdict::layout;
  const bool is_moderate = deviation >= 0 && std::abs(mean) + deviation < 1e30;
  if (!is_moderate) return Verdict::arguments;
  static Probe probe;
  return take_fill(job, target, Normal{mean, deviation}, generator, probe,
                   [](Blank blank, const at::Generator& own) {
                     return std::vector{blank().normal_(0, 1, own), blank().normal_(0.3, 1.7, own)};
                   });
}

Verdict plan_exponential(Job& job, const at::Tensor& target, double rate,
                         const OptionalGenerator& generator) {
  // From 2.16 on, stock rounds to 16 bits in one step, which a probe would hardly ever show.
  if (!target.is_floating_point() || (target.element_size() == 2 && kTorchVersion > 214))
    return Verdict::dtype;
  const bool is_moderate = rate > 1e-30 && rate < 1e30;
  if (!is_moderate) return Verdict::arguments;
  static Probe probe;
  return take_fill(job, target, Exponential{rate}, generator, probe,
                   [](Blank blank, const at::Generator& own) {
                     return std::vector{blank().exponential_(0.3, own)};
                   });
}

/// The least and the greatest of the integers that a dtype holds with no gap.
std::pair<std::int64_t, std::int64_t> integers_in(const at::Tensor& target) {
  const at::ScalarType dtype = target.scalar_type();
  if (target.is_floating_point()) {
    int digits = dtype == at::kFloat ? 24 : 53;
    if (target.element_size() == 2) digits = dtype == at::kHalf ? 11 : 8;
    return {-(std::int64_t{1} << digits), std::int64_t{1} << digits};
  }
  if (dtype == at::kBool || dtype == at::kByte) return {0, dtype == at::kBool ? 1 : 255};
  const std::int64_t greatest = INT64_MAX >> (64 - 8 * target.element_size());
  return {~greatest, greatest};
}

Verdict take_integers(Job& job, const at::Tensor& target, const Integers& integers,
                      const OptionalGenerator& generator) {
  static Probe probe;
  return take_fill(
      job, target, integers, generator, probe, [](Blank blank, const at::Generator& own) {
        std::vector results{blank().random_(own)};
        for (const std::int64_t count : {std::int64_t{2}, std::int64_t{101}, kLeastWideCount - 1,
                                         kLeastWideCount, 5 * kLeastWideCount}) {
          if (count == 2 || count < integers_in(results[0]).second)
            results.push_back(blank().random_(0, count, own));
        }
        return results;
      });
}

Verdict plan_random_between(Job& job, const at::Tensor& target, std::int64_t from,
                            std::optional<std::int64_t> to, const OptionalGenerator& generator) {
  GEMCUT_REQUIRE(judge_common_dtype(target));
  const auto [least, greatest] = integers_in(target);
  const int margin = target.is_floating_point() ? 1 : 0;
  if (!to || from >= *to || from < least + margin || *to - 1 > greatest - margin)
    return Verdict::arguments;
  const std::uint64_t count = static_cast<std::uint64_t>(*to) - from;
  return take_integers(job, target, {from, count, count >= kLeastWideCount}, generator);
}

Verdict plan_random_below(Job& job, const at::Tensor& target, std::int64_t to,
                          const OptionalGenerator& generator) {
  return plan_random_between(job, target, 0, to, generator);
}

Verdict plan_random(Job& job, const at::Tensor& target, const OptionalGenerator& generator) {
  GEMCUT_REQUIRE(judge_common_dtype(target));
  return take_integers(
      job, target,
      {0, static_cast<std::uint64_t>(integers_in(target).second) + 1, target.element_size() == 8},
      generator);
}

Verdict plan_bernoulli(Job& job, const at::Tensor& target, double probability,
                       const OptionalGenerator& generator) {
  const bool is_valid = probability >= 0 && probability <= 1;
  if (!is_valid) return Verdict::arguments;
  static Probe probe;
  return take_fill(job, target, Bernoulli{probability}, generator, probe,
                   [](Blank blank, const at::Generator& own) {
                     return std::vector{blank().bernoulli_(0.3, own)};
                   });
}

Verdict plan_bernoullis(Job& job, const at::Tensor& target, const at::Tensor& probabilities,
                        const OptionalGenerator& generator) {
  GEMCUT_REQUIRE(probabilities.is_floating_point() ? judge_tensor(probabilities) : Verdict::dtype);
  if (!probabilities.is_cpu() || probabilities.sizes() != target.sizes()) return Verdict::arguments;
  if (probabilities.strides() != target.strides() &&
      !(probabilities.is_contiguous() && target.is_contiguous()))
    return Verdict::layout;
  static Probe probe;
  return take_fill(job, target, Bernoullis{input_view(probabilities)}, generator, probe,
                   [](Blank blank, const at::Generator& own) {
                     const at::Tensor shares =
                         trial_numbers(blank().sizes(), at::kDouble, own).abs().div(10);
                     return std::vector{blank().bernoulli_(shares, own),
                                        blank().bernoulli_(shares.to(at::kFloat), own),
                                        blank().bernoulli_(shares.to(at::kBFloat16), own)};
                   });
}

}  // namespace

GEMCUT_BIND(noise, bindings) {
  using Source = const OptionalGenerator&;
  bindings.where_it_gains<ops::uniform_>(gains<double, double, Source>, plan_uniform);
  bindings.where_it_gains<ops::normal_>(gains<double, double, Source>, plan_normal);
  bindings.where_it_gains<ops::exponential_>(gains<double, Source>, plan_exponential);
  bindings.where_it_gains<ops::random__from>(
      gains<std::int64_t, std::optional<std::int64_t>, Source>, plan_random_between);
  bindings.where_it_gains<ops::random__to>(gains<std::int64_t, Source>, plan_random_below);
  bindings.where_it_gains<ops::random_>(gains<Source>, plan_random);
  bindings.where_it_gains<ops::bernoulli__float>(gains<double, Source>, plan_bernoulli);
  bindings.where_it_gains<ops::bernoulli__Tensor>(gains<const at::Tensor&, Source>,
                                                  plan_bernoullis);
}

}  // namespace gemcut::torch_adapter::noise_family
