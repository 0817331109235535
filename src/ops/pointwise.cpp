#include "gemcut/pointwise.h"

#include "core/checks.h"
#include "ops/devices.h"
#include "ops/pointwise_map.h"

namespace gemcut {
namespace {

constexpr std::string_view kOp = "pointwise";

bool is_host_scalar(const View& view) {
  return view.element_count() == 1 && view.device().kind == Device::Kind::cpu;
}

std::uint64_t bits_in(DType lanes, const View& scalar) {
  const DType dtype = scalar.dtype();
  std::uint64_t bits = 0;
  with_width(size_of(dtype),
             [&]<class Bits>(Bits) { bits = *static_cast<const Bits*>(scalar.data()); });
  if (dtype == DType::boolean) bits = bits != 0 ? 1 : 0;
  if (dtype == DType::int8) bits = static_cast<std::int8_t>(bits);
  if (dtype == DType::int16) bits = static_cast<std::int16_t>(bits);
  if (dtype == DType::int32) bits = static_cast<std::int32_t>(bits);
  return with_lanes(lanes, [&]<class T>(T) {
    const T number = is_float(dtype) ? converted<T>(double_at(scalar.data(), dtype, 0))
                                     : static_cast<T>(static_cast<std::int64_t>(bits));
    std::uint64_t own = 0;
    std::memcpy(&own, &number, sizeof(T));
    return own;
  });
}

DType widened(DType narrow) { return is_float(narrow) ? DType::float32 : DType::int32; }

DType lanes_for(std::initializer_list<const View*> views) {
  DType lanes = DType::uint8;
  for (const View* const view : views) {
    const DType dtype = view->dtype();
    require(is_convertible(dtype), kOp, "unsigned dtypes of more than 8 bits can only be copied");
    if (dtype == DType::boolean) continue;
    lanes = std::max(lanes, can_be_lanes(dtype) ? dtype : widened(dtype));
  }
  return lanes;
}

void run(const MapProblem& problem, const Context& context) {
  require(is_defined(problem.operation, is_float(problem.lanes)), kOp,
          "the operation is not defined for these dtypes");
  if (problem.loop.count > 0) run_variant(problem, context);
}

}  // namespace

MapProblem map_problem(std::string_view op, Operation operation, DType lanes, const View& first,
                       const View* second, const View& output) {
  MapProblem problem;
  problem.device = output.device();
  problem.operation = operation;
  problem.lanes = lanes;
  problem.output = output.data();
  problem.output_dtype = output.dtype();
  const std::array views{&first, second};
  std::array<const View*, 2> apart{};
  for (int i = 0; i < 2 && views[i] != nullptr; ++i) {
    const View& view = *views[i];
    require(view.rank() <= output.rank(), op, "an input has more dimensions than the output");
    bool is_output = view.data() == output.data() &&
                     size_of(view.dtype()) == size_of(output.dtype()) &&
                     view.element_count() == output.element_count();
    for (int dim = 0, own = output.rank() - view.rank(); dim < view.rank(); ++dim, ++own) {
      if (view.sizes()[dim] == 1) continue;
      require(view.sizes()[dim] == output.sizes()[own], op, "an input has the wrong sizes");
      is_output &= view.strides()[dim] == output.strides()[own];
    }
    problem.inputs[i] = {.data = view.data(), .dtype = view.dtype()};
    if (operation != Operation::copy && is_host_scalar(view)) {
      problem.inputs[i] = {.dtype = lanes, .bits = bits_in(lanes, view)};
    } else if (!is_output || operation == Operation::copy) {
      apart[i] = &view;
    }
  }
  check_operands(op, {apart[0], apart[1]}, {&output});
  require_device(op, output.device());
  if (output.element_count() == 0) {
    problem.loop.count = 0;
    return problem;
  }
  const auto stride = [&](const View* view, int dim) -> std::int64_t {
    const int own = view != nullptr ? dim - output.rank() + view->rank() : -1;
    return own >= 0 && view->sizes()[own] > 1 ? view->strides()[own] : 0;
  };
  for (const int dim : MemoryOrder(output)) {
    problem.loop.add(output.sizes()[dim],
                     {output.strides()[dim], stride(&first, dim), stride(second, dim)});
  }
  return problem;
}

MapProblem copy_problem(std::string_view op, const View& input, const View& output) {
  const DType from = input.dtype();
  const DType to = output.dtype();
  require(from == to || (is_convertible(from) && is_convertible(to)), op,
          "unsigned dtypes of more than 8 bits can't be converted");
  // One conversion is then enough, for most pairs.
  DType lanes = can_be_lanes(from) ? from : to;
  if (!can_be_lanes(lanes)) lanes = from == DType::boolean ? DType::uint8 : widened(from);
  return map_problem(op, Operation::copy, lanes, input, nullptr, output);
}

void pointwise(Unary operation, const View& input, const View& output, const Context& context) {
  require(operation <= Unary::truncate, kOp, "unknown operation");
  if (operation == Unary::bit_not && input.dtype() == DType::boolean &&
      output.dtype() == DType::boolean)
    operation = Unary::logical_not;
  const auto own =
      static_cast<Operation>(static_cast<int>(Operation::negate) + static_cast<int>(operation));
  run(map_problem(kOp, own, lanes_for({&input, &output}), input, nullptr, output), context);
}

void pointwise(Binary operation, const View& first, const View& second, const View& output,
               const Context& context) {
  require(operation <= Binary::bit_xor, kOp, "unknown operation");
  run(map_problem(kOp, static_cast<Operation>(operation), lanes_for({&first, &second, &output}),
                  first, &second, output),
      context);
}

void clamp(const View& input, const View& least, const View& greatest, const View& output,
           const Context& context) {
  require(is_host_scalar(least) && is_host_scalar(greatest), "clamp",
          "each bound must be one element on the host");
  MapProblem problem =
      map_problem("clamp", Operation::clamp, lanes_for({&input, &least, &greatest, &output}), input,
                  &least, output);
  problem.greatest = bits_in(problem.lanes, greatest);
  run(problem, context);
}

}  // namespace gemcut
