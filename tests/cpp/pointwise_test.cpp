// Results of the pointwise family. Tests named Small* are the ones for compute-sanitizer.

#include "gemcut/pointwise.h"

#include "fixture.h"

namespace gemcut::test {
namespace {

using Wide = __int128;

template <class T>
T result_of(Binary operation, T a, T b) {
  constexpr bool kIsFloat = std::is_floating_point_v<T>;
  switch (operation) {
    case Binary::add:
      return a + b;
    case Binary::subtract:
      return a - b;
    case Binary::multiply:
      return a * b;
    case Binary::minimum:
      return std::isnan(b) || b < a ? b : a;
    case Binary::maximum:
      return std::isnan(b) || b > a ? b : a;
    case Binary::equal:
      return a == b;
    case Binary::not_equal:
      return a != b;
    case Binary::less:
      return a < b;
    case Binary::less_equal:
      return a <= b;
    case Binary::logical_and:
      return a != 0 && b != 0;
    case Binary::logical_or:
      return a != 0 || b != 0;
    case Binary::logical_xor:
      return (a != 0) != (b != 0);
    case Binary::divide:
    case Binary::truncate_divide:
      return a / b;
    default:
      break;
  }
  if constexpr (kIsFloat) {
    const T rest = std::fmod(a, b);
    return rest == 0 || std::signbit(rest) == std::signbit(b) ? rest : rest + b;
  } else {
    const T rest = (a % b + b) % b;
    return operation == Binary::remainder ? rest : (a - rest) / b;
  }
}

long double result_of(Unary operation, long double a, bool is_double) {
  switch (operation) {
    case Unary::negate:
      return -a;
    case Unary::absolute:
      return std::abs(a);
    case Unary::logical_not:
      return a == 0 ? 1 : 0;
    case Unary::bit_not:
      return -a - 1;
    case Unary::square_root:
      return is_double ? std::sqrt(static_cast<double>(a)) : std::sqrt(static_cast<float>(a));
    case Unary::floor:
      return std::floor(a);
    case Unary::ceil:
      return std::ceil(a);
    case Unary::round:
      return std::nearbyint(a);
    default:
      return std::trunc(a);
  }
}

class Pointwise : public WithArrays {
 protected:
  /// The dtypes are the inputs' and then the output's.
  void check_binary(Binary operation, std::array<DType, 3> dtypes, const Sizes& sizes,
                    const Shape& first_shape, const Shape& second_shape, Data data = Data::bell) {
    const DType widest = std::ranges::max(dtypes);
    const bool divides = operation == Binary::remainder || operation == Binary::floor_divide ||
                         operation == Binary::truncate_divide;
    if (is_float(widest) ? operation > Binary::divide : operation == Binary::divide) return;
    SCOPED_TRACE(testing::Message()
                 << "operation " << static_cast<int>(operation) << " of dtypes "
                 << static_cast<int>(dtypes[0]) << " and " << static_cast<int>(dtypes[1]));
    Array first = values_of(dtypes[0], first_shape, data);
    Array second = values_of(dtypes[1], second_shape, data);
    for (std::int64_t i = 0; i < second.size(); ++i) {
      // Which zero is the greater is left open.
      const bool avoids_zero = (divides && !is_float(widest)) || operation == Binary::minimum ||
                               operation == Binary::maximum;
      if (avoids_zero && number_in(dtypes[1], second.get(i)) == 0)
        second.set(i, bits_for(dtypes[1], 1));
    }
    const auto bits_at = [&](const Sizes& place) -> std::uint64_t {
      const long double a = number_in(dtypes[0], first.get(number_of(place, first_shape.sizes)));
      const long double b = number_in(dtypes[1], second.get(number_of(place, second_shape.sizes)));
      if (widest == DType::float64)
        return converted_to(dtypes[2], result_of<double>(operation, static_cast<double>(a),
                                                         static_cast<double>(b)));
      if (is_float(widest))
        return converted_to(
            dtypes[2], result_of<float>(operation, static_cast<float>(a), static_cast<float>(b)));
      const auto x = static_cast<Wide>(a);
      const auto y = static_cast<Wide>(b);
      const Wide exact = operation < Binary::bit_and
                             ? result_of(operation, x, y)
                             : std::array{x & y, x | y, x ^ y}.at(
                                   static_cast<int>(operation) - static_cast<int>(Binary::bit_and));
      return dtypes[2] == DType::boolean ? exact != 0 : exact;
    };
    const View a = first.upload(device());
    const View b = second.upload(second.size() == 1 && random_() % 2 == 0 ? Device() : device());
    check(
        dtypes[2], {sizes}, bits_at,
        [&](const View& to, const Context& context) { pointwise(operation, a, b, to, context); },
        true);
  }

  void check_sum(DType dtype, const Sizes& sizes, const Shape& first, const Shape& second) {
    check_binary(Binary::add, {dtype, dtype, dtype}, sizes, first, second);
  }

  static DType result_for(Binary operation, DType first, DType second) {
    return operation >= Binary::equal && operation <= Binary::logical_xor ? DType::boolean
                                                                          : std::max(first, second);
  }
};

TEST_P(Pointwise, SmallCasesReachEveryKindOfAccess) {
  for (const DType dtype : {DType::uint8, DType::bfloat16, DType::float32, DType::int64}) {
    check_sum(dtype, {4100}, {{4100}}, {{}});
    check_sum(dtype, {70, 64}, {{70, 1}}, {{64}});
    check_sum(dtype, {1500, 3}, {{1500, 3}}, {{3}});
    check_sum(dtype, {67, 71}, {{67, 71}, {1, 67}}, {{67, 71}, {-142, 2}});
  }
}

TEST_P(Pointwise, BroadcastsAlongAndAcrossShortRows) {
  for (const DType dtype : {DType::float32, DType::int64}) {
    for (const std::int64_t width : {2, 3, 4, 8}) {
      for (const std::int64_t lines : {7, 8, 9, 15, 16, 17, 43})
        check_sum(dtype, {5, lines, width}, {{5, 1, width}}, {{5, lines, 1}});
      check_sum(dtype, {3, 5001, width}, {{3, 1, width}}, {{5001, width}, {2 * width, 1}});
    }
  }
}

TEST_P(Pointwise, EveryOperationOnEveryDType) {
  for (int number = 0; number <= static_cast<int>(Binary::bit_xor); ++number) {
    const auto operation = static_cast<Binary>(number);
    for (const DType dtype : kConvertible) {
      for (const Data data : {Data::bell, Data::extremes}) {
        const DType result = result_for(operation, dtype, dtype);
        check_binary(operation, {dtype, dtype, result}, {13, 23}, {{13, 1}}, {{23}}, data);
        check_binary(operation, {dtype, dtype, result}, {99}, {{99}}, {{}}, data);
      }
    }
  }
}

TEST_P(Pointwise, EveryOperationOfOneInput) {
  for (const DType dtype : std::span(kConvertible).subspan(1)) {
    for (const Data data : {Data::bell, Data::extremes}) {
      Array input = values_of(dtype, {{99}}, data);
      const View from = input.upload(device());
      for (int number = 0;
           number <= static_cast<int>(is_float(dtype) ? Unary::truncate : Unary::bit_not);
           ++number) {
        const auto operation = static_cast<Unary>(number);
        if (operation == Unary::bit_not && is_float(dtype)) continue;
        const auto bits_at = [&](const Sizes& place) -> std::uint64_t {
          const long double a = number_in(dtype, input.get(place[0]));
          if (operation == Unary::square && !is_float(dtype))
            return static_cast<Wide>(a) * static_cast<Wide>(a);
          if (operation == Unary::square)
            return converted_to(dtype, static_cast<double>(a) * static_cast<double>(a));
          const long double result = result_of(operation, a, dtype == DType::float64);
          return is_float(dtype) ? converted_to(dtype, result) : static_cast<Wide>(result);
        };
        check(
            dtype, {{99}}, bits_at,
            [&](const View& to, const Context& context) {
              pointwise(operation, from, to, context);
            },
            true);
      }
      const std::array<std::uint64_t, 2> bounds{bits_for(dtype, 1), bits_for(dtype, 2)};
      const auto bound = [&](int i) { return View(&bounds.at(i), dtype, {}, {}); };
      check(
          dtype, {{99}},
          [&](const Sizes& place) {
            return converted_to(dtype,
                                std::clamp(number_in(dtype, input.get(place[0])), 1.0L, 2.0L));
          },
          [&](const View& to, const Context& context) {
            clamp(from, bound(0), bound(1), to, context);
          },
          true);
    }
  }
}

TEST_P(Pointwise, DivisionsByANumberAreExactAtEveryMagnitude) {
  for (const DType dtype : {DType::int32, DType::int64}) {
    for (int turn = 0; turn < 60; ++turn) {
      const Data data = turn % 2 == 0 ? Data::random_bits : Data::extremes;
      check_binary(turn % 4 < 2 ? Binary::floor_divide : Binary::remainder,
                   {dtype, any_of(std::array{DType::uint8, DType::int16, dtype}), dtype}, {300},
                   {{300}}, {{}}, data);
    }
  }
}

TEST_P(Pointwise, DivisionsOfIntegersAreExactAtEveryMagnitude) {
  for (const Binary operation :
       {Binary::floor_divide, Binary::truncate_divide, Binary::remainder}) {
    for (const DType dtype : {DType::uint8, DType::int32, DType::int64}) {
      for (const Data data : {Data::random_bits, Data::extremes, Data::bell}) {
        check_binary(operation, {dtype, dtype, dtype}, {9000}, {{9000}}, {{9000}}, data);
        check_binary(operation, {dtype, DType::uint8, dtype}, {9000}, {{9000}}, {{9000}}, data);
        check_binary(operation, {DType::int16, DType::int8, dtype}, {900}, {{900}}, {{900}}, data);
      }
    }
  }
}

TEST_P(Pointwise, LargeInputsAreSharedOut) {
  check_sum(DType::float32, {1030, 1029}, {{1030, 1029}}, {{1030, 1029}, {1, 1030}});
  check_binary(Binary::multiply, {DType::bfloat16, DType::boolean, DType::bfloat16}, {3000, 8, 8},
               {{3000, 8, 8}}, {{3000, 8, 1}});
  check_binary(Binary::less, {DType::int64, DType::float32, DType::boolean}, {40'000, 3},
               {{40'000, 3}}, {{3}});
}

TEST_P(Pointwise, SeededRandomCases) {
  has_any_strides_ = true;
  for (int turn = 0; turn < 400; ++turn) {
    threads_ = static_cast<int>(up_to(6));
    const auto operation = static_cast<Binary>(random_() % (static_cast<int>(Binary::bit_xor) + 1));
    const DType first = any_of(kConvertible);
    const DType second = random_() % 2 == 0 ? first : any_of(kConvertible);
    const Sizes sizes = any_sizes(0, 30'000, random_);
    check_binary(operation, {first, second, result_for(operation, first, second)}, sizes,
                 {narrower(sizes)}, {narrower(sizes)});
  }
}

TEST_P(Pointwise, AnInputMayBeTheOutput) {
  Array numbers(DType::int16, {70, 300}, {1, 71});
  Array expected = numbers;
  for (std::int64_t i = 0; i < numbers.size(); ++i) {
    numbers.set(i, i);
    expected.set(i, i * i);
  }
  const auto run = [&](const Context& context) {
    const View own = numbers.upload(device());
    pointwise(Binary::multiply, own, own, own, context);
  };
  on_every_kernel(device(), 3, run, [&] { EXPECT_TRUE(numbers.uploaded_equals(expected)); });
}

TEST_P(Pointwise, BadArgumentsAreRefusedWithNothingWritten) {
  Array input = values_of(DType::float32, {{3, 3}});
  Array output(DType::float32, {3, 3});
  const View from = input.upload(device());
  const View to = output.upload(device());
  const View turned(to.data(), DType::float32, {3, 3}, {1, 3}, device());
  EXPECT_TRUE(is_refused([&] { pointwise(Binary::add, from, turned, to); }));
  EXPECT_TRUE(is_refused([&] { pointwise(Binary::bit_and, from, from, to); }));
  EXPECT_TRUE(is_refused([&] {
    pointwise(Binary::add, from, {from.data(), DType::float32, {2}, {1}, device()}, to);
  }));
  EXPECT_TRUE(is_refused(
      [&] { pointwise(Unary::negate, {from.data(), DType::uint32, {3}, {1}, device()}, to); }));
  EXPECT_TRUE(is_refused([&] { clamp(from, from, from, to); }));
  EXPECT_TRUE(output.uploaded_equals(output));
}

TEST(PointwiseOnTheHost, ADivisionByZeroIsAnError) {
  const std::array<int, 3> numbers{5, 0, 7};
  std::array<int, 3> results{};
  const View from(numbers.data(), {3});
  EXPECT_TRUE(
      is_out_of_range([&] { pointwise(Binary::remainder, from, from, {results.data(), {3}}); }));
}

GEMCUT_TEST_ON_EACH_DEVICE(Pointwise);

}  // namespace
}  // namespace gemcut::test
