// Arithmetic, comparisons and logic, for the layouts and dtypes that stock is slow on.

#include "gemcut/pointwise.h"

#include <ATen/Context.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/abs_ops.h>
#include <ATen/ops/add_ops.h>
#include <ATen/ops/bitwise_and_ops.h>
#include <ATen/ops/bitwise_not_ops.h>
#include <ATen/ops/bitwise_or_ops.h>
#include <ATen/ops/bitwise_xor_ops.h>
#include <ATen/ops/ceil_ops.h>
#include <ATen/ops/clamp_max_ops.h>
#include <ATen/ops/clamp_min_ops.h>
#include <ATen/ops/clamp_ops.h>
#include <ATen/ops/div_ops.h>
#include <ATen/ops/eq_ops.h>
#include <ATen/ops/floor_divide_ops.h>
#include <ATen/ops/floor_ops.h>
#include <ATen/ops/ge_ops.h>
#include <ATen/ops/gt_ops.h>
#include <ATen/ops/le_ops.h>
#include <ATen/ops/logical_and_ops.h>
#include <ATen/ops/logical_not_ops.h>
#include <ATen/ops/logical_or_ops.h>
#include <ATen/ops/logical_xor_ops.h>
#include <ATen/ops/lt_ops.h>
#include <ATen/ops/maximum_ops.h>
#include <ATen/ops/minimum_ops.h>
#include <ATen/ops/mul_ops.h>
#include <ATen/ops/ne_ops.h>
#include <ATen/ops/neg_ops.h>
#include <ATen/ops/pow_ops.h>
#include <ATen/ops/remainder_ops.h>
#include <ATen/ops/round_ops.h>
#include <ATen/ops/sqrt_ops.h>
#include <ATen/ops/sub_ops.h>
#include <ATen/ops/trunc_ops.h>

#include <ranges>

#include "hooks/hook.h"
#include "hooks/probe.h"
#include "hooks/runs.h"
#include "pointwise_operands.h"

namespace gemcut::torch_adapter::pointwise_family {
namespace {

using OptionalScalar = std::optional<at::Scalar>;
using OptionalTensor = std::optional<at::Tensor>;

bool is_predicate(Binary operation) {
  return operation >= Binary::equal && operation <= Binary::logical_xor;
}

bool is_integer_division(Binary operation) {
  return operation == Binary::remainder || operation == Binary::floor_divide ||
         operation == Binary::truncate_divide;
}

/// We must first copy an operand that has gaps between its runs, and only very short runs repay
/// that.
std::int64_t long_run_for(const at::Tensor& operand) {
  const bool has_gaps =
      !operand.is_non_overlapping_and_dense() && std::ranges::count(operand.strides(), 0) == 0;
  return has_gaps && operand.element_size() >= 4 ? kLongRunBytes / 4 : kLongRunBytes;
}

/// For operands of one shape. Neither is expanded, and their dimensions lie in different orders.
bool lie_crosswise(const at::Tensor& first, const at::Tensor& second) {
  const auto closest = [](const at::Tensor& each) {
    return std::ranges::min(std::views::iota(std::int64_t{0}, each.dim()), {}, [&](auto dim) {
      return each.sizes()[dim] > 1 ? each.strides()[dim] : INT64_MAX;
    });
  };
  const std::int64_t own = closest(first);
  const std::int64_t other = closest(second);
  return own != other && first.strides()[own] != 0 && second.strides()[other] != 0;
}

GEMCUT_HOT bool gains_alone(const at::Tensor& input) {
  return !input.is_non_overlapping_and_dense() &&
         input.numel() >= least_elements_for(input.is_cpu()) &&
         !has_long_runs(input, input, long_run_for(input));
}

/// On the CPU, stock's comparisons and integer divisions go an element at a time, and it makes a
/// tensor of each number.
GEMCUT_HOT bool gains_with_number(Binary operation, const at::Tensor& input,
                                  at::ScalarType of_number) {
  constexpr std::int64_t kMostForSetUp = 8192;
  const bool is_float = input.is_floating_point();
  if (input.is_complex() || input.dim() == 0 ||
      (is_integer_division(operation) && is_float && input.is_cpu()))
    return false;
  const bool promotes =
      !is_float && (at::isFloatingType(of_number) || operation == Binary::divide ||
                    (input.scalar_type() == at::kBool && of_number != at::kBool));
  if (!input.is_cpu())
    return promotes ? input.numel() >= least_elements_for(false) : gains_alone(input);
  return promotes || is_predicate(operation) || is_integer_division(operation) ||
         (input.numel() <= kMostForSetUp && input.scalar_type() != of_number &&
          !is_half(input.scalar_type())) ||
         gains_alone(input);
}

GEMCUT_HOT bool gains_with(Binary operation, const at::Tensor& first, const at::Tensor& second) {
  if (is_host_number(second)) return gains_with_number(operation, first, second.scalar_type());
  if (is_host_number(first)) return gains_with_number(operation, second, first.scalar_type());
  const bool is_cpu = first.is_cpu();
  if (first.is_complex() || second.is_complex() ||
      (is_cpu && is_integer_division(operation) &&
       (first.is_floating_point() || second.is_floating_point())))
    return false;
  const std::int64_t most = std::max(first.numel(), second.numel());
  if (first.scalar_type() != second.scalar_type())
    return is_cpu || most >= least_elements_for(false);
  if (is_cpu && is_predicate(operation) && first.element_size() > 1 &&
      most >= least_elements_for(true))
    return true;
  if (most < 1 << 20 && first.numel() * second.numel() < least_elements_for(is_cpu)) return false;
  if (first.sizes() == second.sizes()) {
    if (first.is_contiguous() && second.is_contiguous()) return false;
    // While the cache holds the operands, stock's scalar loop is as quick as our transposing.
    const std::int64_t cached = first.element_size() == 8 ? 1 << 20 : 1 << 13;
    if (is_cpu && most <= cached && lie_crosswise(first, second) && !takes_small_calls())
      return false;
  }
  return !has_long_runs(first, second, long_run_for(first.numel() == most ? first : second));
}

std::vector<at::Tensor> try_operators(at::TensorOptions options, const at::Generator& generator) {
  const at::Tensor x =
      trial_numbers({options.device().is_cpu() ? 1024 : kLeastForGpu, 6}, options, generator)
          .slice(1, 0, 6, 2);
  const at::Tensor y = x.select(0, 0);
  const at::ScalarType dtype = x.scalar_type();
  std::vector results{x.add(y),   x.mul(y),   x.div(y),  x.mul(0.3),
                      x.add(0.3), x.div(0.3), x.lt(0.3), x.maximum(y)};
  if (dtype != at::kBool)
    results.insert(results.end(), {x.sub(y), x.remainder(y), x.remainder(7), x.floor_divide(7),
                                   x.pow(2), x.clamp(1, 5)});
  if (at::isFloatingType(dtype)) results.insert(results.end(), {x.sqrt(), x.round()});
  return results;
}

Verdict judge_version(const at::Tensor& like) {
  static Probe probe;
  return probe.judge_if_unseen(like, try_operators);
}

/// With `swaps`, the second operand comes first in the operation.
Verdict take_binary(Job& job, Binary operation, Operands operands, bool swaps = false) {
  GEMCUT_REQUIRE(operands.promote());
  if (operation == Binary::divide) operands.promote_to_floats();
  const at::Tensor& leader = operands.leader();
  const bool is_float = at::isFloatingType(operands.dtype());
  const bool is_bool = operands.dtype() == at::kBool;
  if (is_float ? operation > Binary::divide : is_bool && is_integer_division(operation))
    return Verdict::dtype;
  const bool has_number = operands[1].is_number();
  // On a GPU, stock multiplies by the reciprocal, which rounds differently.
  if (operation == Binary::divide && has_number && leader.is_cuda()) return Verdict::arguments;
  // A zero must be found before anything is written.
  if (is_integer_division(operation) && !is_float &&
      (has_number ? operands[1].value().toLong() == 0 : leader.is_cuda() || job.has_targets()))
    return Verdict::arguments;
  GEMCUT_REQUIRE(judge_version(leader));
  Inexact inexact = is_predicate(operation) ? Inexact::is_rounded : Inexact::varies;
  if ((operation == Binary::multiply || operation == Binary::divide) && has_number)
    inexact = Inexact::stays_float;
  const Ties ties =
      operation == Binary::minimum || operation == Binary::maximum ? Ties::bits : Ties::nans;
  return operands.take(job, is_predicate(operation), ties, inexact,
                       [&](const View& output, const Context& context) {
                         pointwise(operation, operands[swaps ? 1 : 0].view(),
                                   operands[swaps ? 0 : 1].view(), output, context);
                       });
}

template <Binary Operation, bool Swaps = false>
struct OfTwo {
  static bool gains(const at::Tensor& first, const at::Tensor& second) {
    return gains_with(Operation, first, second);
  }
  static Verdict plan(Job& job, const at::Tensor& first, const at::Tensor& second) {
    return take_binary(job, Operation, {first, second}, Swaps);
  }

  static bool gains_by_number(const at::Tensor& first, const at::Scalar& second) {
    return gains_with_number(Operation, first, second.type());
  }
  static Verdict plan_by_number(Job& job, const at::Tensor& first, const at::Scalar& second) {
    return take_binary(job, Operation, {first, second}, Swaps);
  }

  template <class... Overloads>
  static void bind(Bindings& bindings) {
    bindings.where_it_gains<Overloads...>(gains, plan);
  }
  template <class... Overloads>
  static void bind_by_number(Bindings& bindings) {
    bindings.where_it_gains<Overloads...>(gains_by_number, plan_by_number);
  }
};

/// Whether stock fuses another `alpha` with the sum depends on how it was compiled.
template <Binary Operation>
bool sum_gains(const at::Tensor& first, const at::Tensor& second, const at::Scalar& alpha) {
  return gains_with(Operation, first, second) && alpha.isIntegral(false) && alpha.equal(1);
}

template <Binary Operation>
Verdict plan_sum(Job& job, const at::Tensor& first, const at::Tensor& second,
                 const at::Scalar& /*alpha*/) {
  if (Operation == Binary::subtract &&
      (first.scalar_type() == at::kBool || second.scalar_type() == at::kBool))
    return Verdict::dtype;
  return take_binary(job, Operation, {first, second});
}

Binary division_for(std::optional<std::string_view> rounding) {
  if (!rounding) return Binary::divide;
  return rounding == "floor" ? Binary::floor_divide : Binary::truncate_divide;
}

bool division_gains(const at::Tensor& first, const at::Tensor& second,
                    std::optional<std::string_view> rounding) {
  return (!rounding || rounding == "floor" || rounding == "trunc") &&
         gains_with(division_for(rounding), first, second);
}

Verdict plan_division(Job& job, const at::Tensor& first, const at::Tensor& second,
                      std::optional<std::string_view> rounding) {
  return take_binary(job, division_for(rounding), {first, second});
}

Verdict take_unary(Job& job, Unary operation, const at::Tensor& input) {
  Operands operands{input};
  GEMCUT_REQUIRE(operands.promote());
  const bool is_float = input.is_floating_point();
  const bool is_logical = operation == Unary::logical_not || operation == Unary::bit_not;
  if (is_float ? operation == Unary::bit_not
               : operation > Unary::bit_not || (input.scalar_type() == at::kBool && !is_logical))
    return Verdict::dtype;
  // Some builds take their roots from a library that doesn't always round them right. MKL does so
  // too seldom on some processors for a probe to find out.
  static Probe roots;
  const bool is_host_root = operation == Unary::square_root && input.is_cpu();
  if (is_host_root && input.element_size() >= 4 && at::hasMKL()) return Verdict::version;
  GEMCUT_REQUIRE(is_host_root ? roots.judge(input, try_operators) : judge_version(input));
  return operands.take(job, operation == Unary::logical_not, Ties::nans, Inexact::varies,
                       [&](const View& output, const Context& context) {
                         pointwise(operation, operands[0].view(), output, context);
                       });
}

template <Unary Operation>
Verdict plan_unary(Job& job, const at::Tensor& input) {
  return take_unary(job, Operation, input);
}

bool square_gains(const at::Tensor& input, const at::Scalar& exponent) {
  return gains_alone(input) &&
         (exponent.isIntegral(false) ||
          (exponent.isFloatingPoint() && input.is_floating_point())) &&
         exponent.equal(2);
}

Verdict plan_square(Job& job, const at::Tensor& input, const at::Scalar& /*exponent*/) {
  return take_unary(job, Unary::square, input);
}

Verdict take_clamp(Job& job, const at::Tensor& input, std::optional<Operand> least,
                   std::optional<Operand> greatest) {
  if (input.scalar_type() == at::kBool || is_host_number(input) || !(least || greatest))
    return Verdict::arguments;
  for (const std::optional<Operand>& bound : {least, greatest}) {
    if (!bound || bound->tensor() != nullptr) continue;
    GEMCUT_REQUIRE(bound->judge());
    // Stock refuses some bounds that overflow, and treats a NaN bound specially.
    if (!(std::abs(bound->value().toDouble()) < 0x1p127)) return Verdict::arguments;
  }
  if (!least || !greatest)
    return take_binary(job, least ? Binary::maximum : Binary::minimum,
                       {input, least ? *least : *greatest});
  Operands operands{input, *least, *greatest};
  GEMCUT_REQUIRE(operands.promote());
  const bool has_numbers = operands[1].is_number() && operands[2].is_number();
  if (!has_numbers && job.has_targets()) return Verdict::overlap;
  GEMCUT_REQUIRE(judge_version(input));
  return operands.take(
      job, false, Ties::bits, Inexact::varies, [&](const View& output, const Context& context) {
        if (has_numbers)
          return clamp(operands[0].view(), operands[1].view(), operands[2].view(), output, context);
        pointwise(Binary::maximum, operands[0].view(), operands[1].view(), output, context);
        pointwise(Binary::minimum, output, operands[2].view(), output, context);
      });
}

template <class... Bounds>
bool clamp_gains(const at::Tensor& input, const Bounds&... /*bounds*/) {
  return gains_alone(input);
}

bool clamp_by_tensors_gains(const at::Tensor& input, const OptionalTensor& least,
                            const OptionalTensor& greatest) {
  const auto is_given = [&](const OptionalTensor& bound) {
    return !bound || (bound->defined() && bound->device() == input.device());
  };
  const auto gains = [&](const OptionalTensor& bound) {
    return bound && gains_with(Binary::maximum, input, *bound);
  };
  return is_given(least) && is_given(greatest) && (gains(least) || gains(greatest));
}

template <class Bound>
Verdict plan_clamp(Job& job, const at::Tensor& input, const std::optional<Bound>& least,
                   const std::optional<Bound>& greatest) {
  const auto operand = [](const std::optional<Bound>& bound) {
    return bound ? std::optional<Operand>(*bound) : std::nullopt;
  };
  return take_clamp(job, input, operand(least), operand(greatest));
}

Verdict plan_clamp_min(Job& job, const at::Tensor& input, const at::Scalar& least) {
  return take_clamp(job, input, least, {});
}
Verdict plan_clamp_max(Job& job, const at::Tensor& input, const at::Scalar& greatest) {
  return take_clamp(job, input, {}, greatest);
}

}  // namespace

GEMCUT_BIND(pointwise, bindings) {
  using namespace ops;  // NOLINT(google-build-using-namespace): it names two hundred of them.
  bindings.where_it_gains<add_Tensor, add__Tensor, add_out>(sum_gains<Binary::add>,
                                                            plan_sum<Binary::add>);
  bindings.where_it_gains<sub_Tensor, sub__Tensor, sub_out>(sum_gains<Binary::subtract>,
                                                            plan_sum<Binary::subtract>);
  OfTwo<Binary::multiply>::bind<mul_Tensor, mul__Tensor, mul_out>(bindings);
  OfTwo<Binary::divide>::bind<div_Tensor, div__Tensor, div_out>(bindings);
  bindings.where_it_gains<div_Tensor_mode, div__Tensor_mode>(division_gains, plan_division);
  OfTwo<Binary::floor_divide>::bind<floor_divide, floor_divide__Tensor, floor_divide_out>(bindings);
  OfTwo<Binary::remainder>::bind<remainder_Tensor, remainder__Tensor, remainder_Tensor_out>(
      bindings);
  OfTwo<Binary::minimum>::bind<minimum, minimum_out>(bindings);
  OfTwo<Binary::maximum>::bind<maximum, maximum_out>(bindings);
  OfTwo<Binary::equal>::bind<eq_Tensor, eq_Tensor_out>(bindings);
  OfTwo<Binary::equal>::bind_by_number<eq_Scalar, eq_Scalar_out>(bindings);
  OfTwo<Binary::not_equal>::bind<ne_Tensor, ne_Tensor_out>(bindings);
  OfTwo<Binary::not_equal>::bind_by_number<ne_Scalar, ne_Scalar_out>(bindings);
  OfTwo<Binary::less>::bind<lt_Tensor, lt_Tensor_out>(bindings);
  OfTwo<Binary::less>::bind_by_number<lt_Scalar, lt_Scalar_out>(bindings);
  OfTwo<Binary::less_equal>::bind<le_Tensor, le_Tensor_out>(bindings);
  OfTwo<Binary::less_equal>::bind_by_number<le_Scalar, le_Scalar_out>(bindings);
  OfTwo<Binary::less, true>::bind<gt_Tensor, gt_Tensor_out>(bindings);
  OfTwo<Binary::less, true>::bind_by_number<gt_Scalar, gt_Scalar_out>(bindings);
  OfTwo<Binary::less_equal, true>::bind<ge_Tensor, ge_Tensor_out>(bindings);
  OfTwo<Binary::less_equal, true>::bind_by_number<ge_Scalar, ge_Scalar_out>(bindings);
  OfTwo<Binary::bit_and>::bind<bitwise_and_Tensor, bitwise_and__Tensor, bitwise_and_Tensor_out>(
      bindings);
  OfTwo<Binary::logical_and>::bind<logical_and_out>(bindings);
  OfTwo<Binary::bit_or>::bind<bitwise_or_Tensor, bitwise_or__Tensor, bitwise_or_Tensor_out>(
      bindings);
  OfTwo<Binary::logical_or>::bind<logical_or_out>(bindings);
  OfTwo<Binary::bit_xor>::bind<bitwise_xor_Tensor, bitwise_xor__Tensor, bitwise_xor_Tensor_out>(
      bindings);
  OfTwo<Binary::logical_xor>::bind<logical_xor_out>(bindings);
  bindings.where_it_gains<ops::neg, neg_, neg_out>(gains_alone, plan_unary<Unary::negate>);
  bindings.where_it_gains<ops::bitwise_not, bitwise_not_, bitwise_not_out>(
      gains_alone, plan_unary<Unary::bit_not>);
  bindings.where_it_gains<ops::sqrt, sqrt_, sqrt_out>(gains_alone, plan_unary<Unary::square_root>);
  bindings.where_it_gains<ops::floor, floor_, floor_out>(gains_alone, plan_unary<Unary::floor>);
  bindings.where_it_gains<ops::ceil, ceil_, ceil_out>(gains_alone, plan_unary<Unary::ceil>);
  bindings.where_it_gains<ops::round, round_, round_out>(gains_alone, plan_unary<Unary::round>);
  bindings.where_it_gains<ops::trunc, trunc_, trunc_out>(gains_alone, plan_unary<Unary::truncate>);
  bindings.where_it_gains<abs_out>(gains_alone, plan_unary<Unary::absolute>);
  bindings.where_it_gains<logical_not_out>(gains_alone, plan_unary<Unary::logical_not>);
  bindings.where_it_gains<pow_Tensor_Scalar, pow__Scalar, pow_Tensor_Scalar_out>(square_gains,
                                                                                 plan_square);
  bindings.where_it_gains<ops::clamp, clamp_>(clamp_gains<OptionalScalar, OptionalScalar>,
                                              plan_clamp<at::Scalar>);
  bindings.where_it_gains<clamp_Tensor>(clamp_by_tensors_gains, plan_clamp<at::Tensor>);
  bindings.where_it_gains<clamp_min, clamp_min_>(clamp_gains<at::Scalar>, plan_clamp_min);
  bindings.where_it_gains<clamp_max, clamp_max_>(clamp_gains<at::Scalar>, plan_clamp_max);
}

}  // namespace gemcut::torch_adapter::pointwise_family
