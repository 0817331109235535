// Results of the activation family, against their formulas in float64.

#include "gemcut/detail/activation.h"

#include <numbers>

#include "rounded.h"

namespace gemcut::test {
namespace {

using detail::Curve;
using enum Curve;

constexpr auto kCurves = [] {
  std::array<Curve, static_cast<int>(probability_loss) + 1> all{};
  for (std::size_t i = 0; i < all.size(); ++i) all[i] = static_cast<Curve>(i);
  return all;
}();
constexpr std::array kParameters{1.5F, 7.0F};

double sigmoid_of(double x) { return 1 / (1 + std::exp(-x)); }
double softplus_of(double x) { return x > 50 ? x : std::log1p(std::exp(x)); }

/// The slope of the library's log-gamma, by a central difference that stays clear of the poles.
double digamma_of(double x) {
  if (x == 0) return -1 / x;
  const long double room = x > 0 ? x : std::abs(x - std::round(x));
  const long double step = std::ldexp(1.0L, std::ilogb(room) - 16);
  return room == 0
             ? NAN
             : static_cast<double>((std::lgamma(x + step) - std::lgamma(x - step)) / (2 * step));
}

Expected expected_of(Curve curve, double x, double y) {
  const auto [p, q] = kParameters;
  const double factor = 2 * std::sqrt(2 / std::numbers::pi);
  const double inner = factor * (x + 0.044715 * x * x * x);
  const double squashed = std::tanh(softplus_of(x));
  // An exponential multiplies the rounding error of its argument by that argument.
  const auto after_exponential = [](double value, double argument) {
    return Expected{value, std::abs(value) * (1 + std::max(-argument, 0.0)) / 2};
  };
  const auto sum = [](double first, double second) {
    return Expected{first + second, (std::abs(first) + std::abs(second)) / 2};
  };
  switch (curve) {
    case gelu:
      return after_exponential(x * sigmoid_of(inner), inner);
    case softplus:
      return after_exponential(x * p > q ? x : softplus_of(x * p) / p, x * p);
    case mish:
      return sum(x * squashed, 0);
    case elu:
      return sum(x < 0 ? p * std::expm1(x) : q * x, 0);
    case tanh:
      return sum(std::tanh(x), 0);
    case decay:
      return sum(std::exp(-std::abs(x)), 0);
    case asin:
      return {std::asin(x), 0};
    case acos:
      return {std::acos(x), 0};
    case atan:
      return {std::atan(x), 0};
    case sinh:
      return {std::sinh(x), 0};
    case cosh:
      return {std::cosh(x), 0};
    case asinh:
      return {std::asinh(x), 0};
    case acosh:
      return {std::acosh(x), 0};
    case sinc:
      return {x == 0 ? 1 : std::sin(std::numbers::pi * x) / (std::numbers::pi * x), 1e-9};
    case log_gamma:
      return {std::lgamma(x), 0};
    case digamma:
      return {digamma_of(x), 1e-2};
    case x_log_y:
      return {x == 0 ? 0 : x * std::log(y), 0};
    case x_log1p_y:
      return {x == 0 ? 0 : x * std::log1p(y), 0};
    case log_sigmoid:
      return sum(std::min(x, 0.0), -std::log1p(y));
    case gelu_gradient: {
      const double slope = factor * (1 + 3 * 0.044715 * x * x);
      const Expected own =
          sum(y * sigmoid_of(inner), y * x * slope * sigmoid_of(inner) * sigmoid_of(-inner));
      return {own.value, own.terms * (1 + std::max(-inner, 0.0))};
    }
    case mish_gradient:
      return sum(y * squashed, y * x * sigmoid_of(x) * (1 - squashed * squashed));
    case log_add_exp:
      return sum(std::max(x, y), softplus_of(-std::abs(x - y)));
    case margin_loss:
      return after_exponential(softplus_of(-x * y), -x * y);
    case logit_loss:
      return {y * softplus_of(-x) + (1 - y) * softplus_of(x),
              y > 0 ? std::abs(x) + 1 : softplus_of(x)};
    default:
      return sum(-y * std::max(std::log(x), -100.0), (y - 1) * std::max(std::log1p(-x), -100.0));
  }
}

class Activation : public WithNumbers {
 protected:
  /// Fractions include 0, 1 and numbers that are very close to them.
  Numbers fractions_of(DType dtype, const Sizes& sizes) {
    Numbers numbers = numbers_of(dtype, {sizes}, 0, 12);
    Array& array = numbers.array;
    for (std::int64_t i = 0; i < array.size(); ++i)
      array.set(i, bits_for(dtype, sigmoid_of(numbers.values[i] * (i % 7 == 0 ? 10 : 1))));
    for (std::int64_t i = 0; i < array.size(); ++i)
      numbers.values[i] = static_cast<double>(number_in(dtype, array.get(i)));
    numbers.view = numbers.array.upload(device());
    return numbers;
  }

  void check_curve(Curve curve, DType dtype, const Sizes& sizes, double spread) {
    SCOPED_TRACE(testing::Message()
                 << "curve " << static_cast<int>(curve) << ", spread " << spread);
    const Numbers x = curve == probability_loss ? fractions_of(dtype, sizes)
                                                : numbers_of(dtype, {sizes}, 0, spread);
    const Numbers y = curve >= logit_loss || curve == log_sigmoid
                          ? fractions_of(dtype, sizes)
                          : numbers_of(dtype, {sizes}, 0, spread);
    std::vector<Expected> expected(x.values.size());
    for (std::size_t i = 0; i < expected.size(); ++i)
      expected[i] = expected_of(curve, x.values[i], y.values[i]);
    check_close(dtype, sizes, false, expected, [&](const View& output, const Context& context) {
      map_curve(curve, kParameters, x.view, has_two_inputs(curve) ? &y.view : nullptr, output,
                context);
    });
  }
};

TEST_P(Activation, EachElementIsAccurateInBothTails) {
  for (const Curve curve : kCurves) {
    for (const DType dtype : kNarrowFloats) {
      for (const double spread : {1e-3, 1.0, 4.0, 25.0}) check_curve(curve, dtype, {1001}, spread);
    }
  }
}

TEST_P(Activation, LengthsAroundEachVector) {
  for (const std::int64_t length : {1, 3, 4, 7, 8, 9, 15, 16, 17, 1023, 1025, 20'001})
    check_curve(any_of(kCurves), DType::float32, {length}, 2);
}

TEST_P(Activation, SeededRandomCases) {
  has_any_strides_ = true;
  for (int turn = 0; turn < 60; ++turn)
    check_curve(any_of(kCurves), any_of(kNarrowFloats), {up_to(9), up_to(5), up_to(300)}, 2);
}

TEST_P(Activation, GradientsOfASoftmaxAreRoundedOnce) {
  for (std::int64_t length = 1; length <= detail::kLongestGradientRow; ++length) {
    const Sizes sizes{up_to(2000), length};
    const bool takes_log = length % 3 != 0;
    const Numbers gradient = numbers_of(DType::float32, {sizes});
    const Numbers output = numbers_of(DType::float32, {sizes}, -5);
    std::vector<Expected> expected;
    for (std::int64_t i = 0; i < std::ssize(output.values); ++i) {
      double total = 0;
      for (std::int64_t other = i - i % length; other < i - i % length + length; ++other)
        total += gradient.values[other] * (takes_log ? 1 : output.values[other]);
      const double own = gradient.values[i];
      expected.push_back(
          {takes_log ? own - std::exp(output.values[i]) * total : output.values[i] * (own - total),
           1e-6});
    }
    check_close(DType::float32, sizes, false, expected,
                [&](const View& result, const Context& context) {
                  detail::softmax_gradient(gradient.view, output.view, takes_log, result, context);
                });
  }
}

TEST_P(Activation, BadArgumentsAreRefused) {
  std::array numbers{0.5F, 1.5F};
  std::array<float, 2> results{};
  std::array<double, 2> wide{};
  const View x(numbers.data(), {2});
  const View output(results.data(), {2});
  EXPECT_TRUE(is_refused([&] { map_curve(mish, {}, x, &x, output, {}); }));
  EXPECT_TRUE(is_refused([&] { map_curve(log_add_exp, {}, x, nullptr, output, {}); }));
  EXPECT_TRUE(is_refused([&] { map_curve(mish, {}, x, nullptr, {wide.data(), {2}}, {}); }));
  EXPECT_TRUE(is_refused([&] { map_curve(mish, {}, x, nullptr, {results.data(), {1}}, {}); }));
  EXPECT_TRUE(is_refused([&] { detail::softmax_gradient(x, x, false, output, {}); }));
  EXPECT_EQ(results, (std::array<float, 2>{}));
  EXPECT_TRUE(is_out_of_range([&] { map_curve(probability_loss, {}, x, &x, output, {}); }));
}

INSTANTIATE_TEST_SUITE_P(On, Activation, testing::Values(Device::Kind::cpu),
                         [](const auto& /*test*/) { return "cpu"; });

}  // namespace
}  // namespace gemcut::test
