#include "gemcut/noise.h"

#include "core/checks.h"
#include "cpu/noise/fill.h"
#include "gemcut/detail/layout.h"
#include "ops/pointwise_map.h"

namespace gemcut {
namespace {

constexpr std::string_view kOp = "fill_random";

struct Checker {
  const View& output;

  void require_floats() const {
    require(is_float(output.dtype()), kOp, "the output must be floating");
  }

  void operator()(const Uniform& uniform) const {
    require_floats();
    require(uniform.low <= uniform.high && std::isfinite(uniform.high - uniform.low), kOp,
            "the range must be finite, and in order");
  }
  void operator()(const Normal& normal) const {
    require_floats();
    require(normal.deviation >= 0 && output.element_count() >= 16, kOp,
            "it takes a deviation of at least 0, and 16 elements or more");
  }
  void operator()(const Exponential& exponential) const {
    require_floats();
    require(exponential.rate > 0, kOp, "the rate must be positive");
  }
  void operator()(const Integers& integers) const {
    require(integers.count > 0, kOp, "there must be an integer to draw");
  }
  void operator()(const Bernoulli& bernoulli) const {
    require(bernoulli.probability >= 0 && bernoulli.probability <= 1, kOp,
            "the probability must be from 0 to 1");
  }
  void operator()(const Bernoullis& bernoullis) const {
    const View& given = bernoullis.probabilities;
    bool fits = is_float(given.dtype()) && given.sizes() == output.sizes();
    for (int dim = 0; fits && dim < output.rank(); ++dim)
      fits = output.sizes()[dim] <= 1 || given.strides()[dim] == output.strides()[dim];
    require(fits, kOp, "the probabilities must be floating, with the output's sizes and strides");
    check_operands(kOp, {&given}, {&output});
  }
};

}  // namespace

void detail::fill_random(const View& output, const Distribution& distribution, TorchState state,
                         const Context& context) {
  if (output.device().kind != Device::Kind::cpu)
    throw Error(Error::Kind::unsupported, "fill_random: it has no kernel for a GPU");
  require(is_convertible(output.dtype()), kOp,
          "unsigned dtypes of more than 8 bits can't be filled");
  require(even_spacing(output) == 1, kOp, "the output must have no gaps, and no negative strides");
  check_operands(kOp, {}, {&output});
  std::visit(Checker{output}, distribution);
  if (output.element_count() == 0) return;
  cpu::fill_with_noise({distribution, state, output.dtype(), output.data(), output.element_count()},
                       context);
  last_variant() = "blocks";
}

Philox fill_random(const View& output, const Distribution& distribution, Philox state,
                   const Context& context) {
  require(state.offset % 4 == 0, kOp, "the state's offset must be a multiple of 4");
  detail::fill_random(output, distribution, {.philox = &state}, context);
  return state;
}

}  // namespace gemcut
