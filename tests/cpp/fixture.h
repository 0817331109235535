// What the tests of the elementwise families share.
#pragma once

#include <cmath>

#include "kernels.h"
#include "layouts.h"
#include "values.h"

namespace gemcut::test {

inline constexpr std::array kConvertible{
    DType::boolean, DType::int8,    DType::uint8,    DType::int16,   DType::int32,
    DType::int64,   DType::float16, DType::bfloat16, DType::float32, DType::float64};

class WithArrays : public OnEachDevice {
 protected:
  Array array_of(DType dtype, const Shape& shape, bool is_input) {
    const bool draws = has_any_strides_ && shape.strides.empty();
    return {dtype, shape.sizes,
            draws ? any_strides(shape.sizes, is_input, random_) : shape.strides};
  }

  Array values_of(DType dtype, const Shape& shape, Data data = Data::bell) {
    Array values = array_of(dtype, shape, true);
    for (std::int64_t i = 0;
         const std::uint64_t bits : make_values(dtype, data, values.size(), random_))
      values.set(i++, bits);
    return values;
  }

  template <class Choices>
  auto any_of(const Choices& choices) {
    return choices.at(random_() % choices.size());
  }

  std::int64_t up_to(std::int64_t most) { return static_cast<std::int64_t>(1 + random_() % most); }

  /// `bits_at` gives each element of the output. Where that is a computed NaN, any NaN will do.
  void check(DType dtype, const Shape& shape,
             const std::function<std::uint64_t(const Sizes&)>& bits_at,
             const std::function<void(const View&, const Context&)>& call, bool computes = false) {
    if (HasFailure()) return;
    SCOPED_TRACE(testing::Message() << "into dtype " << static_cast<int>(dtype) << ", sizes "
                                    << testing::PrintToString(shape.sizes));
    Array output = array_of(dtype, shape, false);
    Array expected = output;
    for (std::int64_t i = 0; i < output.size(); ++i)
      expected.set(i, bits_at(coordinates_of(i, shape.sizes)));
    const auto compare = [&] {
      if (output.uploaded_equals(expected)) return;
      Array actual = output;
      actual.download();
      for (std::int64_t i = 0; computes && i < output.size(); ++i) {
        if (std::isnan(number_in(dtype, actual.get(i))) &&
            std::isnan(number_in(dtype, expected.get(i))))
          expected.set(i, actual.get(i));
      }
      EXPECT_TRUE(output.uploaded_equals(expected));
    };
    coverage_.merge(on_every_kernel(
        device(), threads_, [&](const Context& context) { call(output.upload(device()), context); },
        compare));
  }

  /// The sizes, with some of them 1.
  Sizes narrower(Sizes sizes) {
    for (std::int64_t& size : sizes) size = random_() % 3 == 0 ? 1 : size;
    return sizes;
  }

  bool has_any_strides_ = false;
  int threads_ = 3;
  std::mt19937_64 random_{1};
  Coverage coverage_;
};

/// A number as an element of another dtype. An integer must fit int64, and wraps.
inline std::uint64_t converted_to(DType dtype, long double number) {
  if (dtype == DType::boolean) return number != 0 ? 1 : 0;
  if (!is_float(dtype)) return static_cast<std::int64_t>(number);
  return bits_for(
      dtype, dtype == DType::float64 ? static_cast<double>(number) : static_cast<float>(number));
}

}  // namespace gemcut::test
