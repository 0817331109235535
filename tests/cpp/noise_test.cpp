// Results of the noise family, from the words of the standard library's twister.

#include "gemcut/detail/noise.h"

#include <numbers>

#include "fixture.h"
#include "twister.h"

namespace gemcut::test {
namespace {

constexpr std::array kFloats{DType::float16, DType::bfloat16, DType::float32, DType::float64};

struct Words {
  std::mt19937 engine{7};

  std::uint64_t wide() {
    const std::uint64_t high = engine();
    return high << 32 | engine();
  }
  double fraction(bool is_wide) {
    return is_wide ? std::ldexp(wide() % (1ULL << 53), -53) : std::ldexp(engine() % (1 << 24), -24);
  }
};

/// Every instruction set and number of threads must give the same bits, and leave the same state.
void check(DType dtype, std::int64_t count, const Distribution& distribution,
           const std::function<std::vector<double>(Words&)>& draw, double tolerance = 0) {
  SCOPED_TRACE(testing::Message() << "dtype " << static_cast<int>(dtype) << ", " << count
                                  << " of distribution " << distribution.index());
  Words words;
  const std::vector<double> numbers = draw(words);
  const std::uint64_t next = words.engine();
  Array output(dtype, {count});
  std::optional<Array> first;
  for (const int threads : {1, 3}) {
    detail::Twister twister;
    const auto run = [&](const Context& context) {
      twister = seeded_twister(7);
      detail::fill_random(output.upload({}), distribution, {.twister = &twister}, context);
    };
    on_every_kernel({}, threads, run, [&] {
      std::int64_t word = 0;
      detail::fill_random({&word, {1}}, Integers{0, 1ULL << 32, false}, {.twister = &twister}, {});
      EXPECT_EQ(word, next);
      if (!first) first.emplace(output).download();
      EXPECT_TRUE(output.uploaded_equals(*first));
    });
  }
  for (std::int64_t i = 0; i < count; ++i) {
    ASSERT_LE(
        std::abs(number_in(dtype, first->get(i)) - number_in(dtype, bits_for(dtype, numbers[i]))),
        tolerance)
        << i;
  }
}

void check_each(DType dtype, const Distribution& distribution,
                const std::function<double(Words&, std::int64_t)>& draw) {
  for (const std::int64_t count : {1, 513, 50'001}) {
    check(dtype, count, distribution, [&](Words& words) {
      std::vector<double> numbers(count);
      for (std::int64_t i = 0; i < count; ++i) numbers[i] = draw(words, i);
      return numbers;
    });
  }
}

TEST(Noise, Uniforms) {
  for (const DType dtype : kFloats) {
    check_each(dtype, Uniform{-0.5, 3}, [&](Words& words, auto) {
      const double own = std::fma(words.fraction(dtype == DType::float64), 3.5, -0.5);
      return bits_for(dtype, own) == bits_for(dtype, 3) ? -0.5 : own;
    });
  }
}

TEST(Noise, NormalsAreBoxAndMullers) {
  for (const DType dtype : kFloats) {
    for (const std::int64_t count : {16, 31, 512, 50'001}) {
      const auto draw = [&](Words& words) {
        const bool is_wide = dtype == DType::float64;
        std::vector<double> numbers(count);
        const auto draw_group = [&](double* group) {
          std::generate_n(group, 16, [&] { return words.fraction(is_wide); });
          for (int i = 0; i < 8; ++i) {
            const double radius = 2 * std::sqrt(-2 * std::log(1 - group[i]));
            const double angle = 2 * std::numbers::pi * group[i + 8];
            group[i] = 1 + radius * std::cos(angle);
            group[i + 8] = 1 + radius * std::sin(angle);
          }
        };
        for (std::int64_t first = 0; first + 16 <= count; first += 16) draw_group(&numbers[first]);
        for (int i = 0; i < count % 16 && size_of(dtype) > 2; ++i) words.fraction(is_wide);
        if (count % 16 != 0) draw_group(&numbers[count - 16]);
        return numbers;
      };
      const double slack = size_of(dtype) == 8 ? 1e-14 : 1e-5;
      check(dtype, count, Normal{1, 2}, draw, size_of(dtype) == 2 ? 0.07 : slack);
    }
  }
}

TEST(Noise, Exponentials) {
  for (const DType dtype : kFloats) {
    check_each(dtype, Exponential{0.3},
               [](Words& words, auto) { return -1 / 0.3 * std::log1p(-words.fraction(true)); });
  }
}

TEST(Noise, Integers) {
  for (const std::uint64_t count :
       {1ULL, 3ULL, 50'000ULL, (1ULL << 32) - 1, 1ULL << 32, (1ULL << 50) + 7}) {
    for (const bool is_wide : {false, true}) {
      check_each(DType::int64, Integers{-9, count, is_wide}, [&](Words& words, auto) {
        return static_cast<double>((is_wide ? words.wide() : words.engine()) % count) - 9;
      });
    }
  }
}

TEST(Noise, Trials) {
  for (const DType dtype : kConvertible)
    check_each(dtype, Bernoulli{0.3},
               [](Words& words, auto) { return words.fraction(true) < 0.3 ? 1 : 0; });
  for (const DType dtype : kFloats) {
    Array shares(dtype, {50'001});
    for (std::int64_t i = 0; i < shares.size(); ++i)
      shares.set(i, bits_for(dtype, static_cast<double>(i % 9) / 8));
    check(DType::uint8, shares.size(), Bernoullis{shares.upload({})}, [&](Words& words) {
      std::vector<double> outcomes(shares.size());
      for (std::int64_t i = 0; i < shares.size(); ++i)
        outcomes[i] =
            words.fraction(dtype == DType::float64) < static_cast<double>(i % 9) / 8 ? 1 : 0;
      return outcomes;
    });
  }
}

TEST(Noise, APhiloxStreamGoesOnFromCallToCallOnAnyThreads) {
  std::vector<float> whole(80'000);
  std::vector<float> halves(80'000);
  const Philox end = fill_random({whole.data(), {80'000}}, Uniform{}, {5, 8}, {.threads = 3});
  const Philox middle = fill_random({halves.data(), {40'000}}, Uniform{}, {5, 8}, {.threads = 1});
  EXPECT_EQ(fill_random({&halves[40'000], {40'000}}, Uniform{}, middle), end);
  EXPECT_EQ(whole, halves);
  EXPECT_NEAR(std::reduce(whole.begin(), whole.end(), 0.0), 40'000, 400);
}

TEST(Noise, BadArgumentsAreRefusedWithNothingWritten) {
  std::array<float, 20> numbers{};
  const View all(numbers.data(), {20});
  const std::array<float, 20> shares{0.5F, 1.5F};
  EXPECT_TRUE(is_refused([&] { fill_random(all, Uniform{1, 0}, {}); }));
  EXPECT_TRUE(is_refused([&] { fill_random({numbers.data(), {15}}, Normal{}, {}); }));
  EXPECT_TRUE(is_refused([&] { fill_random(all, Exponential{0}, {}); }));
  EXPECT_TRUE(is_refused([&] { fill_random(all, gemcut::Integers{0, 0}, {}); }));
  EXPECT_TRUE(is_refused([&] { fill_random(all, Bernoulli{NAN}, {}); }));
  EXPECT_TRUE(is_refused([&] { fill_random(all, Bernoullis{all}, {}); }));
  EXPECT_TRUE(
      is_refused([&] { fill_random({numbers.data(), DType::float32, {5}, {2}}, Uniform{}, {}); }));
  EXPECT_TRUE(
      is_refused([&] { fill_random({numbers.data(), DType::int32, {5}, {1}}, Uniform{}, {}); }));
  EXPECT_EQ(numbers, decltype(numbers){});
  EXPECT_TRUE(is_out_of_range([&] { fill_random(all, Bernoullis{{shares.data(), {20}}}, {}); }));
}

}  // namespace
}  // namespace gemcut::test
