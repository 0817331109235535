#include <cstring>

#include "core/checks.h"
#include "core/variant.h"
#include "gemcut/mask.h"
#include "ops/devices.h"
#include "problems/mask.h"

namespace gemcut {
namespace {

constexpr std::string_view kOp = "where";

bool is_host_scalar(const View& view) {
  return view.element_count() == 1 && view.device().kind == Device::Kind::cpu;
}

BlendProblem::Choice choice_of(const View& view) {
  if (!is_host_scalar(view)) return {.data = view.data()};
  BlendProblem::Choice choice{};
  std::memcpy(&choice.bits, view.data(), size_of(view.dtype()));
  return choice;
}

}  // namespace

void where(const View& mask, const View& if_true, const View& if_false, const View& output,
           const Context& context) {
  require(mask.dtype() == DType::boolean, kOp, "the mask must be boolean");
  require(if_true.dtype() == output.dtype() && if_false.dtype() == output.dtype(), kOp,
          "the choices must have the output's dtype");
  const std::array operands{&output, &mask, &if_true, &if_false};
  std::array<Offsets<4>, kMaxRank> steps{};
  for (int operand = 0; const View* view : operands) {
    require(view->rank() <= output.rank(), kOp, "an input has more dimensions than the output");
    for (int dim = 0, own = output.rank() - view->rank(); dim < view->rank(); ++dim, ++own) {
      if (view->sizes()[dim] == 1) continue;
      require(view->sizes()[dim] == output.sizes()[own], kOp, "an input has the wrong sizes");
      steps[own][operand] = view->strides()[dim];
    }
    ++operand;
  }
  const bool is_in_place = if_false.data() == output.data() && if_false.sizes() == output.sizes() &&
                           if_false.strides() == output.strides();
  check_operands(kOp,
                 {&mask, is_host_scalar(if_true) ? nullptr : &if_true,
                  is_in_place || is_host_scalar(if_false) ? nullptr : &if_false},
                 {&output});
  require_device(kOp, output.device());
  if (output.element_count() == 0) return;
  run_variant(BlendProblem{.device = output.device(),
                           .width = size_of(output.dtype()),
                           .is_boolean = output.dtype() == DType::boolean,
                           .output = output.data(),
                           .mask = static_cast<const std::uint8_t*>(mask.data()),
                           .if_true = choice_of(if_true),
                           .if_false = choice_of(if_false),
                           .loop = Loop<4>::over(output, [&](int dim) { return steps[dim]; })},
              context);
}

}  // namespace gemcut
