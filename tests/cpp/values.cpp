#include "values.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace gemcut::test {
namespace {

long double half_in(std::uint64_t bits) {
  const auto exponent = static_cast<int>(bits >> 10 & 31);
  const auto fraction = static_cast<long double>(bits & 1023);
  long double magnitude = std::ldexp(exponent == 0 ? 2 * fraction : 1024 + fraction, exponent - 25);
  if (exponent == 31) magnitude = fraction == 0 ? INFINITY : NAN;
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

/// Roughly `number`, which is below 100 in size; integers are scaled by 1000.
std::uint64_t bits_near(DType dtype, double number) {
  const auto single = std::bit_cast<std::uint32_t>(static_cast<float>(number));
  switch (dtype) {
    case DType::float16:
      return (single >> 16 & 0x8000) |
             (std::abs(number) < 1e-4 ? 0 : ((single & 0x7FFFFFFF) >> 13) - (112 << 10));
    case DType::bfloat16:
      return single >> 16;
    case DType::float32:
      return single;
    case DType::float64:
      return std::bit_cast<std::uint64_t>(number);
    default:
      return std::llround(1000 * number);
  }
}

std::uint64_t infinity_of(DType dtype) {
  return dtype == DType::float16
             ? 0x7C00
             : bits_near(dtype >= DType::bfloat16 ? dtype : DType::float32, INFINITY);
}

}  // namespace

long double number_in(DType dtype, std::uint64_t bits) {
  switch (dtype) {
    case DType::int8:
      return static_cast<std::int8_t>(bits);
    case DType::int16:
      return static_cast<std::int16_t>(bits);
    case DType::int32:
      return static_cast<std::int32_t>(bits);
    case DType::int64:
      return static_cast<std::int64_t>(bits);
    case DType::float16:
      return half_in(bits);
    case DType::bfloat16:
      return std::bit_cast<float>(static_cast<std::uint32_t>(bits << 16));
    case DType::float32:
      return std::bit_cast<float>(static_cast<std::uint32_t>(bits));
    case DType::float64:
      return std::bit_cast<double>(bits);
    default:
      return bits;
  }
}

std::uint64_t bits_for(DType dtype, double number) {
  if (!is_float(dtype)) return static_cast<std::int64_t>(number);
  if (size_of(dtype) > 2) return bits_near(dtype, number);
  const int digits = dtype == DType::float16 ? 10 : 7;
  const int least_exponent = dtype == DType::float16 ? -14 : -126;
  const std::uint64_t infinity = infinity_of(dtype);
  const std::uint64_t sign = std::signbit(number) ? 0x8000 : 0;
  const float magnitude = std::abs(static_cast<float>(number));
  if (!std::isfinite(magnitude)) return sign | infinity | (std::isnan(number) ? 1 : 0);
  const int exponent = std::max(std::ilogb(magnitude), least_exponent);
  const std::uint64_t steps = std::llrint(std::ldexp(double{magnitude}, digits - exponent));
  return sign | std::min(infinity, steps + ((exponent - least_exponent) << digits));
}

long double sort_key_in(DType dtype, std::uint64_t bits) {
  const long double number = number_in(dtype, bits);
  return std::isnan(number) ? kNanSortKey : std::clamp(number, -kNanSortKey / 2, kNanSortKey / 2);
}

bool is_less(long double first, long double second) {
  return !std::isnan(first) && (std::isnan(second) || first < second);
}

std::vector<std::uint64_t> make_values(DType dtype, Data data, std::int64_t count,
                                       std::mt19937_64& random) {
  const std::uint64_t sign = std::uint64_t{1} << (8 * size_of(dtype) - 1);
  const std::uint64_t infinity = infinity_of(dtype);
  const std::array<std::uint64_t, 12> extremes{0,
                                               sign,
                                               1,
                                               sign + 1,
                                               sign - 1,
                                               ~std::uint64_t{0},
                                               sign - 2,
                                               infinity,
                                               infinity + 1,
                                               infinity - 1,
                                               sign | infinity,
                                               sign | (infinity + 1)};
  std::normal_distribution<double> normal;
  const auto bell = [&] { return bits_near(dtype, normal(random)); };
  const std::array<std::uint64_t, 5> few{bell(), bell(), bell(), bell(), random()};
  const std::uint64_t centres = random();

  std::vector<std::uint64_t> values(count);
  for (std::int64_t i = 0; i < count; ++i) {
    const auto draw = [&]() -> std::uint64_t {
      switch (data) {
        case Data::random_bits:
          return random();
        case Data::bell:
          return bell();
        case Data::extremes:
          return extremes.at(random() % extremes.size());
        case Data::few_values:
          return few.at(random() % few.size());
        case Data::all_equal:
          return few[0];
        case Data::ascending:
          return bits_near(dtype, 20.0 * static_cast<double>(i) / static_cast<double>(count) - 10);
        case Data::descending:
          return bits_near(dtype, 10 - 20.0 * static_cast<double>(i) / static_cast<double>(count));
        case Data::half_zero:
          return bits_near(dtype, std::max(0.0, normal(random)));
        case Data::mostly_lowest:
          return random() % 300 == 0 ? bell() : sign | (dtype >= DType::float16 ? infinity : 0);
        case Data::close_with_outliers:
          return random() % 50 == 0 ? random() : few[0] + (random() >> (52 + random() % 12));
        case Data::clusters:
          break;
      }
      return (centres + random() % (count / 4 + 1) * 0x9E3779B97F4A7C15) ^ random() % 16;
    };
    values[i] = draw() & (dtype == DType::boolean ? 1 : 2 * sign - 1);
  }
  return values;
}

}  // namespace gemcut::test
