#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "core/floats.h"
#include "core/loop.h"
#include "gemcut/pointwise.h"

namespace gemcut {

/// The operations of `Binary` in their order, then those of `Unary`, and then the internal ones.
enum class Operation : std::uint8_t {
  add,
  subtract,
  multiply,
  remainder,
  minimum,
  maximum,
  equal,
  not_equal,
  less,
  less_equal,
  logical_and,
  logical_or,
  logical_xor,
  divide,
  floor_divide,
  truncate_divide,
  bit_and,
  bit_or,
  bit_xor,
  negate,
  absolute,
  square,
  logical_not,
  bit_not,
  square_root,
  floor,
  ceil,
  round,
  truncate,
  clamp,
  copy,
  other,  ///< The caller brings the function. Only on the host.
};

GEMCUT_PORTABLE constexpr bool is_predicate(Operation op) {
  return (op >= Operation::equal && op <= Operation::logical_xor) || op == Operation::logical_not;
}

GEMCUT_PORTABLE constexpr bool is_defined(Operation op, bool on_floats) {
  if (op == Operation::divide || (op >= Operation::square_root && op <= Operation::truncate))
    return on_floats;
  const bool needs_integers =
      (op >= Operation::floor_divide && op <= Operation::bit_xor) || op == Operation::bit_not;
  return !on_floats || !needs_integers;
}

GEMCUT_PORTABLE constexpr bool is_division(Operation op) {
  return op == Operation::remainder || op == Operation::floor_divide ||
         op == Operation::truncate_divide;
}

/// Each element of the output is a function of those at its place. There is at least one.
struct MapProblem {
  enum Operand : std::uint8_t { kOutput, kFirst, kSecond };

  struct Input {
    const void* data = nullptr;  ///< If null, every element has `bits`, of the lanes' dtype.
    DType dtype = DType::uint8;
    std::uint64_t bits = 0;
  };

  Device device;
  Operation operation;
  /// What is computed with: uint8, int32, int64, float32 or float64.
  DType lanes;
  void* output;
  DType output_dtype;
  Input inputs[2];
  std::uint64_t greatest = 0;  ///< For a clamp, whose least is the second input.
  Loop<3> loop;                ///< In the order of the output's memory.

  [[nodiscard]] bool only_moves() const {
    return operation == Operation::copy && inputs[0].dtype == output_dtype &&
           output_dtype != DType::boolean;
  }
};

constexpr bool can_be_lanes(DType dtype) {
  return dtype == DType::uint8 || dtype == DType::int32 || dtype == DType::int64 ||
         dtype >= DType::float32;
}

template <class Use>
decltype(auto) with_lanes(DType lanes, const Use& use) {
  if (lanes == DType::float32) return use(float{});
  if (lanes == DType::float64) return use(double{});
  if (lanes == DType::int64) return use(std::int64_t{});
  return lanes == DType::int32 ? use(std::int32_t{}) : use(std::uint8_t{});
}

/// The number whose bits are a word's lowest.
template <class T>
GEMCUT_PORTABLE T number_from(std::uint64_t bits) {
  T number;
  memcpy(&number, &bits, sizeof(T));
  return number;
}

/// A float that an integer can't hold becomes what the processor makes of it, as in PyTorch.
template <class To, class From>
GEMCUT_PORTABLE To converted(From number) {
  if constexpr (std::is_same_v<To, std::uint8_t> && std::is_floating_point_v<From>) {
#if defined(__x86_64__) && !defined(__CUDA_ARCH__)
    // The same bits, and every instruction set has vectors for it.
    if constexpr (sizeof(From) == 4) return static_cast<To>(static_cast<std::int32_t>(number));
#endif
    return static_cast<To>(static_cast<std::int64_t>(number));
  } else {
    return static_cast<To>(number);
  }
}

template <Operation Op, class T>
GEMCUT_PORTABLE T divided(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) {
    const T rest = std::fmod(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
  } else {
    if constexpr (std::is_signed_v<T>) {
      if (b == -1)
        return Op == Operation::remainder
                   ? 0
                   : static_cast<T>(0 - static_cast<std::make_unsigned_t<T>>(a));
    }
    const T rest = a % b;
    const bool is_above = rest != 0 && (std::int64_t{rest} ^ std::int64_t{b}) < 0;
    if (Op == Operation::remainder) return is_above ? rest + b : rest;
    return a / b - (Op == Operation::floor_divide && is_above ? 1 : 0);
  }
}

/// The element functions, of which `b` and `c` may go unused.
template <Operation Op, class T>
GEMCUT_PORTABLE auto computed(T a, [[maybe_unused]] T b, [[maybe_unused]] T c) {
  using enum Operation;
  using Wrapping = typename std::conditional_t<std::is_integral_v<T>, std::make_unsigned<T>,
                                               std::type_identity<T>>::type;
  [[maybe_unused]] const auto x = static_cast<Wrapping>(a);
  [[maybe_unused]] const auto y = static_cast<Wrapping>(b);
  if constexpr (Op == add) return static_cast<T>(x + y);
  if constexpr (Op == subtract) return static_cast<T>(x - y);
  if constexpr (Op == multiply) return static_cast<T>(x * y);
  if constexpr (Op == divide) return a / b;
  if constexpr (is_division(Op)) return divided<Op>(a, b);
  // NOLINTBEGIN(misc-redundant-expression): this test for NaN becomes a vector's, and serves
  // integers.
  if constexpr (Op == minimum) return ((a <= b) | (a != a)) ? a : b;
  if constexpr (Op == maximum) return ((a >= b) | (a != a)) ? a : b;
  // NOLINTEND(misc-redundant-expression)
  if constexpr (Op == equal) return a == b;
  if constexpr (Op == not_equal) return a != b;
  if constexpr (Op == less) return a < b;
  if constexpr (Op == less_equal) return a <= b;
  if constexpr (Op == logical_and) return (a != 0) & (b != 0);
  if constexpr (Op == logical_or) return (a != 0) | (b != 0);
  if constexpr (Op == logical_xor) return (a != 0) != (b != 0);
  if constexpr (Op == bit_and) return a & b;
  if constexpr (Op == bit_or) return a | b;
  if constexpr (Op == bit_xor) return a ^ b;
  if constexpr (Op == negate) return static_cast<T>(-x);
  if constexpr (Op == absolute && std::is_floating_point_v<T>) return std::fabs(a);
  if constexpr (Op == absolute && std::is_integral_v<T>)
    return a > 0 || std::is_unsigned_v<T> ? a : static_cast<T>(-x);
  if constexpr (Op == square) return static_cast<T>(x * x);
  if constexpr (Op == logical_not) return a == 0;
  if constexpr (Op == bit_not) return ~a;
  if constexpr (Op == square_root) return std::sqrt(a);
  if constexpr (Op == floor) return std::floor(a);
  if constexpr (Op == ceil) return std::ceil(a);
  if constexpr (Op == round) return std::rint(a);
  if constexpr (Op == truncate) return std::trunc(a);
  if constexpr (Op == clamp) return computed<minimum>(computed<maximum>(a, b, c), c, c);
  if constexpr (Op == copy) return a;
}

/// Calls `use` with the operation as a constant, if it is defined for `T`.
#ifdef __CUDACC__
#pragma nv_exec_check_disable
#endif
template <class T, int Begin = 0, int End = static_cast<int>(Operation::copy), class Use>
GEMCUT_PORTABLE void with_operation(Operation operation, const Use& use) {
  constexpr int kMiddle = (Begin + End) / 2;
  if constexpr (End - Begin > 1) {
    static_cast<int>(operation) < kMiddle ? with_operation<T, Begin, kMiddle>(operation, use)
                                          : with_operation<T, kMiddle, End>(operation, use);
  } else if constexpr (is_defined(static_cast<Operation>(Begin), std::is_floating_point_v<T>)) {
    use(std::integral_constant<Operation, static_cast<Operation>(Begin)>());
  }
}

/// The axis along which an input's neighbours in memory lie, if that is not the output's; else 0.
inline int crosswise_axis(const Loop<3>& loop, int operand) {
  int fastest = 0;
  for (int axis = 1; axis < loop.rank; ++axis) {
    const std::int64_t step = std::abs(loop.axes[axis].step[operand]);
    if (step != 0 && step < std::abs(loop.axes[fastest].step[operand])) fastest = axis;
  }
  return fastest;
}

}  // namespace gemcut
