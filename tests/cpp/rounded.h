// What the tests of the fast tier share.
#pragma once

#include <cfloat>

#include "fixture.h"

namespace gemcut::test {

inline constexpr std::array kNarrowFloats{DType::float16, DType::bfloat16, DType::float32};
inline constexpr std::array kFloats{DType::float16, DType::bfloat16, DType::float32,
                                    DType::float64};

/// An input, with its elements in row-major order as float64.
struct Numbers {
  Array array;
  std::vector<double> values;
  View view;
};

/// A result, and the size of what was added up to make it.
struct Expected {
  double value;
  double terms = 0;
};

class WithNumbers : public WithArrays {
 protected:
  Numbers numbers_of(DType dtype, const Shape& shape, double center = 0, double spread = 1) {
    Array array = array_of(dtype, shape, true);
    std::normal_distribution<double> bell(center, spread);
    for (std::int64_t i = 0; i < array.size(); ++i) array.set(i, bits_for(dtype, bell(random_)));
    for (const double special : specials_)
      array.set(up_to(array.size()) - 1, bits_for(dtype, special));
    std::vector<double> values(array.size());
    for (std::int64_t i = 0; i < array.size(); ++i)
      values[i] = static_cast<double>(number_in(dtype, array.get(i)));
    const View view = array.upload(device());
    return {std::move(array), std::move(values), view};
  }

  /// Each result must be the expected one, rounded, give or take a few roundings of its terms in
  /// float32, or in float64 if `is_wide`. Nothing else may be written, and no bit may depend on the
  /// number of threads.
  void check_close(DType dtype, const Sizes& sizes, bool is_wide,
                   const std::vector<Expected>& expected,
                   const std::function<void(const View&, const Context&)>& call) {
    if (HasFailure()) return;
    SCOPED_TRACE(testing::Message() << "into dtype " << static_cast<int>(dtype) << ", sizes "
                                    << testing::PrintToString(sizes));
    constexpr std::array kUnits{0x1p-10, 0x1p-7, 0x1p-23, 0x1p-52};
    const double unit = kUnits.at(static_cast<int>(dtype) - static_cast<int>(DType::float16));
    const double least = dtype == DType::float16 ? 0x1p-24 : FLT_MIN;
    const double slack = 8 * (is_wide ? DBL_EPSILON : FLT_EPSILON);
    Array output = array_of(dtype, {sizes}, false);
    Array alone = output;
    const auto run = [&](const Context& context) {
      Context one_thread = context;
      one_thread.threads = 1;
      call(alone.upload(device()), one_thread);
      call(output.upload(device()), context);
    };
    const auto compare = [&] {
      Array actual = output;
      actual.download();
      Array same = output;
      for (std::int64_t i = 0; i < output.size(); ++i) {
        same.set(i, actual.get(i));
        const auto own = static_cast<double>(number_in(dtype, actual.get(i)));
        const auto [value, terms] = expected[i];
        if (std::abs(own - value) <= (unit + slack) * std::abs(value) + slack * terms + least &&
            std::isfinite(value))
          continue;
        const auto rounded = static_cast<double>(number_in(dtype, bits_for(dtype, value)));
        ASSERT_TRUE(own == rounded || (std::isnan(own) && std::isnan(value)))
            << "element " << i << " is " << own << ", not " << value;
      }
      EXPECT_TRUE(output.uploaded_equals(same));
      EXPECT_TRUE(alone.uploaded_equals(same));
    };
    coverage_.merge(on_every_kernel(device(), threads_, run, compare));
  }

  /// A GPU's tensor cores get attention's weights to 16 bits, twice as many as bfloat16 has.
  static double attention_terms(DType dtype) {
    return device().kind == Device::Kind::cuda && size_of(dtype) == 2 ? 64 : 4;
  }

  /// The bits that `call(output)` leaves in a row-major array.
  static std::vector<std::uint64_t> bits_from(DType dtype, const Sizes& sizes,
                                              const std::function<void(const View&)>& call) {
    Array output(dtype, sizes);
    call(output.upload(device()));
    output.download();
    std::vector<std::uint64_t> bits(output.size());
    for (std::int64_t i = 0; i < output.size(); ++i) bits[i] = output.get(i);
    return bits;
  }

  /// Each is put somewhere in every input.
  std::vector<double> specials_;
};

/// `count` slices of a view along `dim`, from `first` on.
inline View part_of(const View& view, int dim, std::int64_t first, std::int64_t count) {
  Dims sizes = view.sizes();
  sizes[dim] = count;
  return {
      static_cast<std::byte*>(view.data()) + first * view.strides()[dim] * size_of(view.dtype()),
      view.dtype(), sizes, view.strides(), view.device()};
}

/// The numbers of each row's elements, where `kept` has ones along the rows.
inline std::vector<std::vector<std::int64_t>> rows_of(const Sizes& sizes, const Sizes& kept) {
  const auto count_of = [](const Sizes& all) {
    return std::reduce(all.begin(), all.end(), std::int64_t{1}, std::multiplies());
  };
  std::vector<std::vector<std::int64_t>> rows(count_of(kept));
  for (std::int64_t i = 0, count = count_of(sizes); i < count; ++i)
    rows[number_of(coordinates_of(i, sizes), kept)].push_back(i);
  return rows;
}

/// A compensated sum, which is as good as exact beside the errors that the tests allow.
class Total {
 public:
  void add(double term) {
    const double next = sum_ + term;
    lost_ += std::abs(sum_) >= std::abs(term) ? sum_ - next + term : term - next + sum_;
    sum_ = next;
    magnitudes_ += std::abs(term);
  }
  [[nodiscard]] double value() const { return std::isfinite(sum_) ? sum_ + lost_ : sum_; }
  [[nodiscard]] double magnitudes() const { return magnitudes_; }

 private:
  double sum_ = 0;
  double lost_ = 0;
  double magnitudes_ = 0;
};

template <class Items, class Term>
Total total_of(const Items& items, const Term& term) {
  Total total;
  for (const auto& each : items) total.add(term(each));
  return total;
}

}  // namespace gemcut::test
