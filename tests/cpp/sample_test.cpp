// Results of the sample family. Tests named Small* are the ones for compute-sanitizer.

#include "gemcut/sample.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "array.h"
#include "gemcut/detail/sample.h"
#include "kernels.h"
#include "values.h"

namespace gemcut::test {
namespace {

constexpr std::array kLogitDTypes{DType::float32, DType::float16, DType::bfloat16};

struct Settings {
  double temperature = 1;
  double top_k = 0;
  double top_p = 1;
  double min_p = 0;
  double uniform = 0;
};

/// A row in its stable descending order.
class Reference {
 public:
  Reference(DType dtype, const std::vector<std::uint64_t>& bits) : order_(bits.size()) {
    std::vector<double> keys;
    for (const std::uint64_t each : bits) {
      logits_.push_back(static_cast<double>(number_in(dtype, each)));
      keys.push_back(std::isnan(logits_.back()) ? 1e301 : std::min(logits_.back(), 1e300));
    }
    std::iota(order_.begin(), order_.end(), 0);
    std::ranges::stable_sort(order_, std::greater(), [&](std::int64_t i) { return keys[i]; });
  }

  /// Whether `token` is the draw, but for the rounding of weights.
  [[nodiscard]] testing::AssertionResult allows(const Settings& settings,
                                                std::int64_t token) const {
    const auto rank = static_cast<std::size_t>(std::ranges::find(order_, token) - order_.begin());
    const auto failure = [&] {
      return testing::AssertionFailure() << "token " << token << " has rank " << rank;
    };
    if (settings.temperature == 0 || !std::isfinite(logit(0))) {
      return rank == 0 ? testing::AssertionSuccess() : failure();
    }
    std::vector<double> before{0};
    for (std::size_t i = 0, count = top_k_count(settings); i < count; ++i) {
      before.push_back(before.back() + weight(i, settings));
    }
    const double slack = 2e-6 * before.back() + 0x1p-32 * static_cast<double>(before.size());
    const std::size_t fewest = kept_count(settings, before, -slack);
    const std::size_t most = kept_count(settings, before, slack);
    if (rank < most && weight(rank, settings) > 0 &&
        before[rank] <= settings.uniform * before[most] + slack &&
        before[rank + 1] >= settings.uniform * before[fewest] - slack) {
      return testing::AssertionSuccess();
    }
    return failure() << " of " << most;
  }

 private:
  [[nodiscard]] double logit(std::size_t rank) const { return logits_[order_[rank]]; }
  [[nodiscard]] double weight(std::size_t rank, const Settings& settings) const {
    return std::exp((logit(rank) - logit(0)) / settings.temperature);
  }

  [[nodiscard]] std::size_t top_k_count(const Settings& settings) const {
    if (settings.top_k <= 0) return order_.size();
    std::size_t count = std::min(order_.size(), static_cast<std::size_t>(settings.top_k));
    while (count < order_.size() && logit(count) == logit(count - 1)) ++count;
    return count;
  }

  [[nodiscard]] std::size_t kept_count(const Settings& settings, const std::vector<double>& before,
                                       double slack) const {
    std::size_t count = 1;
    while (count + 1 < before.size() && before[count] < settings.top_p * before.back() + slack &&
           weight(count, settings) >= settings.min_p * (slack > 0 ? 1 - 1e-5 : 1 + 1e-5)) {
      ++count;
    }
    return count;
  }

  std::vector<double> logits_;
  std::vector<std::int64_t> order_;
};

std::vector<Settings> any_settings(int rows, std::int64_t length, std::mt19937_64& random) {
  const auto pick = [&](std::initializer_list<double> choices) {
    return choices.begin()[random() % choices.size()];
  };
  const auto n = static_cast<double>(length);
  std::vector<Settings> all(rows);
  for (Settings& each : all) {
    const auto fraction = std::generate_canonical<double, 53>(random);
    each = {.temperature = pick({1, 1, 0.7, 0.05, 30, 4000, 0}),
            .top_k = pick({0, 0, -1, 1, 2, 50, 256, 900, 1500, std::floor(n / 3), n - 1, n, n + 9}),
            .top_p = pick({1, 1, 0.9, 0.5, 0.999, 0.01, 0}),
            .min_p = pick({0, 0, 0, 0.05, 0.5, 1e-5, 1}),
            .uniform = pick({fraction, fraction, fraction, 0, 1})};
  }
  return all;
}

class Sample : public OnEachDevice {
 protected:
  /// Draws from one row under each of the settings, and gives what the last kernel drew.
  std::vector<std::int64_t> check(DType dtype, const std::vector<std::uint64_t>& bits,
                                  const std::vector<Settings>& settings, std::int64_t step = 1) {
    const std::int64_t rows = std::ssize(settings);
    const std::int64_t length = std::ssize(bits);
    SCOPED_TRACE(testing::Message()
                 << "dtype " << static_cast<int>(dtype) << ", length " << length);
    // The odd pitch starts the rows at every alignment.
    Array logits(dtype, {rows, length}, {(length * std::abs(step)) | 1, step});
    for (std::int64_t i = 0; i < logits.size(); ++i) logits.set(i, bits[i % length]);
    std::vector<Array> arrays(5, Array(DType::float64, {rows}));
    std::vector<View> views;
    for (const auto member : {&Settings::temperature, &Settings::top_k, &Settings::top_p,
                              &Settings::min_p, &Settings::uniform}) {
      Array& array = arrays[views.size()];
      for (std::int64_t row = 0; row < rows; ++row) {
        array.set(row, std::bit_cast<std::uint64_t>(settings[row].*member));
      }
      views.push_back(array.upload(device()));
    }

    const Reference reference(dtype, bits);
    const View logits_view = logits.upload(device());
    Array tokens(DType::int64, {rows}, {2});
    std::vector<std::int64_t> drawn(rows, -2);
    reached_.merge(on_every_kernel(
        device(), 3,
        [&](const Context& context) {
          sample(logits_view, views[4], tokens.upload(device()),
                 {.temperature = views[0], .top_k = views[1], .top_p = views[2], .min_p = views[3]},
                 context);
        },
        [&] {
          tokens.download();
          for (std::int64_t row = 0; row < rows; ++row) {
            const auto token = static_cast<std::int64_t>(tokens.get(row));
            if (token == std::exchange(drawn[row], token)) continue;
            const Settings& each = settings[row];
            ASSERT_TRUE(reference.allows(each, token))
                << "temperature " << each.temperature << ", top_k " << each.top_k << ", top_p "
                << each.top_p << ", min_p " << each.min_p << ", uniform " << each.uniform;
          }
        }));
    return drawn;
  }

  void check_any(DType dtype, Data data, std::int64_t length, int rows, std::int64_t step = 1) {
    SCOPED_TRACE(testing::Message() << "data " << static_cast<int>(data));
    if (HasFailure()) return;
    check(dtype, make_values(dtype, data, length, random_), any_settings(rows, length, random_),
          step);
  }

  std::mt19937_64 random_{1};
  Coverage reached_;
};

TEST_P(Sample, SmallCasesReachEveryVariant) {
  for (const DType dtype : kLogitDTypes) {
    check_any(dtype, Data::bell, 37, 4);
    check_any(dtype, Data::bell, 9001, 8);
    check_any(dtype, Data::half_zero, 5000, 8, 2);
  }
  EXPECT_TRUE(reached_.is_complete());
}

TEST_P(Sample, EveryDTypeAndKindOfData) {
  for (const DType dtype : kLogitDTypes) {
    for (const Data data : kAllData) {
      for (const std::int64_t length : {11, 700, 6007}) check_any(dtype, data, length, 24);
    }
  }
}

TEST_P(Sample, LengthsAroundEachThreshold) {
  for (const std::int64_t length : {1, 2, 3, 7, 8, 9, 63, 64, 65, 1023, 1024, 1025, 16385}) {
    for (const DType dtype : kLogitDTypes) check_any(dtype, Data::bell, length, 24);
  }
}

TEST_P(Sample, WholeVocabulariesAndLongerRows) {
  check_any(DType::bfloat16, Data::bell, 151'936, 16);
  check_any(DType::float32, Data::close_with_outliers, 151'936, 8);
  check_any(DType::float16, Data::few_values, 400'001, 4);
}

TEST_P(Sample, StridedAndBackwardRows) {
  for (const std::int64_t step : {3, -1}) {
    for (const DType dtype : kLogitDTypes) check_any(dtype, Data::bell, 20'011, 6, step);
  }
}

TEST_P(Sample, TiesAreKeptByTopKAndCutByTopP) {
  for (const std::int64_t n : {8, 4096, 65536}) {
    const std::vector<std::uint64_t> equal(n, 0x4000);
    EXPECT_EQ(check(DType::bfloat16, equal,
                    {{.top_k = 2, .uniform = 1},
                     {.top_p = 0.25, .uniform = 1},
                     {.top_p = 0.5, .uniform = 0.5},
                     {.top_p = 0, .uniform = 1},
                     {.min_p = 1, .uniform = 1},
                     {.temperature = 0, .uniform = 1}}),
              (std::vector<std::int64_t>{n - 1, n / 4 - 1, n / 4, 0, n - 1, 0}));
  }
}

TEST_P(Sample, RowsWithNoFiniteBestGiveTheArgmax) {
  constexpr std::uint64_t kInf = 0x7C00;
  constexpr std::uint64_t kSign = 0x8000;
  const std::vector<Settings> settings{{.uniform = 0.7}, {.top_k = 3, .top_p = 0.5, .uniform = 1}};
  for (const std::int64_t n : {9, 30'000}) {
    std::vector<std::uint64_t> bits(n, kSign | kInf);
    EXPECT_EQ(check(DType::float16, bits, settings), Sizes(2, 0));
    bits[n - 1] = 0;
    EXPECT_EQ(check(DType::float16, bits, settings), Sizes(2, n - 1));
    bits[n / 3] = bits[n - 2] = kInf;
    EXPECT_EQ(check(DType::float16, bits, settings), Sizes(2, n / 3));
    bits[n / 2] = bits[n - 1] = kSign | kInf | 1;
    EXPECT_EQ(check(DType::float16, bits, settings), Sizes(2, n / 2));
  }
}

TEST(SampleArguments, NumbersServeAllRows) {
  const std::array<float, 4> logits{0, 2, 1, -1};
  std::int64_t token = -1;
  sample({logits.data(), {4}}, 0.99, {&token, {}}, {.temperature = 2, .top_k = 2});
  EXPECT_EQ(token, 2);
}

TEST(SampleArguments, BadOnesAreRefusedWithNothingWritten) {
  const std::array<float, 4> data{0, 2, 1, -1};
  const View logits(data.data(), {2, 2});
  std::array<std::int64_t, 2> written{-1, -1};
  const View tokens(written.data(), {2});
  for (const SampleOptions& options :
       std::initializer_list<SampleOptions>{{.temperature = -1},
                                            {.temperature = std::nan("")},
                                            {.temperature = View(data.data() + 2, {2})},
                                            {.temperature = View(data.data(), {3})},
                                            {.top_k = -2},
                                            {.top_k = 1.5},
                                            {.top_k = tokens},
                                            {.top_p = 1.01},
                                            {.min_p = -0.1}}) {
    EXPECT_TRUE(is_refused([&] { sample(logits, 0.5, tokens, options); }));
  }
  EXPECT_TRUE(is_refused([&] { sample(logits, 2, tokens); }));
  EXPECT_TRUE(is_refused([&] { sample({data.data(), {2, 0}}, 0.5, tokens); }));
  EXPECT_TRUE(is_refused([&] { sample({data.data(), {4}}, 0.5, tokens); }));
  EXPECT_TRUE(
      is_refused([&] { sample({data.data(), DType::int32, {2, 2}, {2, 1}}, 0.5, tokens); }));
  EXPECT_TRUE(is_refused(
      [&] { sample({data.data(), DType::float32, {2, 1LL << 31}, {0, 0}}, 0.5, tokens); }));
  EXPECT_EQ(written, (std::array<std::int64_t, 2>{-1, -1}));
}

GEMCUT_TEST_ON_EACH_DEVICE(Sample);

}  // namespace
}  // namespace gemcut::test
