// Permutations. Tests named Small* are the ones for compute-sanitizer.

#include <functional>
#include <map>

#include "gemcut/detail/draws.h"
#include "gemcut/random.h"
#include "kernels.h"
#include "layouts.h"
#include "twister.h"
#include "values.h"

namespace gemcut::test {
namespace {

using Order = std::vector<std::int64_t>;
using Words = std::array<std::uint32_t, 4>;

/// As the paper gives it.
Words philox_rounds(Words counter, std::array<std::uint32_t, 2> key) {
  for (int round = 0; round < 10; ++round, key[0] += 0x9E3779B9, key[1] += 0xBB67AE85) {
    const std::uint64_t left = 0xD2511F53ULL * counter[0];
    const std::uint64_t right = 0xCD9E8D57ULL * counter[2];
    counter = {static_cast<std::uint32_t>(right >> 32) ^ counter[1] ^ key[0],
               static_cast<std::uint32_t>(right),
               static_cast<std::uint32_t>(left >> 32) ^ counter[3] ^ key[1],
               static_cast<std::uint32_t>(left)};
  }
  return counter;
}

std::uint64_t word_at(std::uint64_t seed, std::uint64_t lane, std::uint64_t offset) {
  const auto half = [](std::uint64_t pair, int which) {
    return static_cast<std::uint32_t>(pair >> 32 * which);
  };
  return philox_rounds({half(offset / 4, 0), half(offset / 4, 1), half(lane, 0), half(lane, 1)},
                       {half(seed, 0), half(seed, 1)})
      .at(offset % 4);
}

struct Expected {
  Order order;
  Philox next;
  bool has_ties = false;
};

/// The rule in docs/families/random.md.
Expected expected_for(std::int64_t n, Philox state) {
  const auto size = static_cast<double>(n);
  const int bits =
      static_cast<int>(std::ceil(std::log2(size - (6 * size * size + 1) / (12 * std::log(0.9)))));
  const std::int64_t lanes = std::min<std::int64_t>((n + 255) / 256 * 256, 65'536);
  std::vector<std::uint64_t> keys(n);
  for (std::int64_t i = 0; i < n; ++i) {
    const std::uint64_t offset = state.offset + 2 * (i / lanes);
    const std::uint64_t pair =
        word_at(state.seed, i % lanes, offset) << 32 | word_at(state.seed, i % lanes, offset + 1);
    keys[i] = pair % (bits <= 32 ? UINT32_MAX : UINT64_MAX) % (1ULL << bits);
  }
  state.offset += 4 * ((n - 1) / (2 * lanes) + 1);

  Expected expected{.order = Order(n), .next = {state.seed, state.offset + (n + 3) / 4 * 4}};
  Order& order = expected.order;
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::int64_t i) { return keys[i]; });
  for (std::int64_t start = 0, end = 0; start < n; start = end) {
    while (end < n && keys[order[end]] == keys[order[start]]) ++end;
    for (std::int64_t last = end - start - 1, drawn = 0; last > 0; --last) {
      std::swap(order[start + last],
                order[start + word_at(state.seed, start, state.offset + drawn++) % (last + 1)]);
      expected.has_ties = true;
    }
  }
  return expected;
}

using Shuffle = std::function<Order(std::int64_t n)>;

/// Pearson's statistic, in standard deviations above its mean, if all `cells` are equally likely.
template <class Counts>
double unevenness(const Counts& counts, double cells) {
  double draws = 0;
  double squares = 0;
  for (const auto& [outcome, count] : counts) {
    draws += count;
    squares += count * count;
  }
  return (squares * cells / draws - draws - (cells - 1)) / std::sqrt(2 * (cells - 1));
}

constexpr double kMaxUnevenness = 4.5;

bool has_even_outcomes(const Shuffle& shuffle, int n) {
  const double outcomes = std::tgamma(n + 1);
  std::map<Order, double> counts;
  for (int turn = 0; turn < 6000; ++turn) ++counts[shuffle(n)];
  return std::ssize(counts) == std::llround(outcomes) &&
         unevenness(counts, outcomes) < kMaxUnevenness;
}

/// Counts which sixteenth of the numbers lands in which sixteenth of the places.
bool has_even_positions(const Shuffle& shuffle, std::int64_t n) {
  std::map<std::int64_t, double> counts;
  for (int turn = 0; turn < 10; ++turn) {
    for (std::int64_t place = 0; const std::int64_t number : shuffle(n))
      ++counts[place++ * 16 / n * 16 + number * 16 / n];
  }
  return unevenness(counts, 256) < kMaxUnevenness;
}

bool has_even_parity(const Shuffle& shuffle, std::int64_t n) {
  std::map<bool, double> counts;
  for (int turn = 0; turn < 200; ++turn) {
    Order order = shuffle(n);
    bool is_odd = false;
    for (std::int64_t i = 0; i < n; ++i) {
      for (; order[i] != i; is_odd = !is_odd) std::swap(order[i], order[order[i]]);
    }
    ++counts[is_odd];
  }
  return unevenness(counts, 2) < 2 * kMaxUnevenness;  // Two cells have a long tail.
}

class Permutation : public OnEachDevice {
 protected:
  /// Returns whether equal keys came up.
  bool check(std::int64_t n, Philox state, DType dtype = DType::int64, std::int64_t step = 1) {
    SCOPED_TRACE(testing::Message()
                 << "n " << n << ", seed " << state.seed << ", dtype " << static_cast<int>(dtype));
    const Expected expected = expected_for(n, state);
    const Array blank(dtype, {n}, {step});
    Array output = blank;
    const auto run = [&](const Context& context) {
      output = blank;
      EXPECT_EQ(randperm(output.upload(device()), state, context), expected.next);
    };
    reached_.merge(on_every_kernel(device(), static_cast<int>(1 + n % 4), run, [&] {
      output.download();
      Order actual(n);
      Array with_gaps = blank;
      for (std::int64_t i = 0; i < n; ++i) {
        actual[i] = static_cast<std::int64_t>(number_in(dtype, output.get(i)));
        with_gaps.set(i, output.get(i));
      }
      EXPECT_TRUE(actual == expected.order);
      EXPECT_TRUE(output.uploaded_equals(with_gaps));
    }));
    return expected.has_ties;
  }

  /// Each call goes on from the state that the last one returned.
  static Shuffle ours() {
    return [state = Philox{.seed = 7},
            memory = allocate(device(), 8 << 17)](std::int64_t n) mutable {
      Order order(n);
      state = randperm(View(reinterpret_cast<std::int64_t*>(memory.get()), {n}, device()), state);
      copy(device(), order.data(), memory.get(), n * sizeof(std::int64_t));
      return order;
    };
  }

  Coverage reached_;
};

/// PyTorch's permutation on the CPU, against Fisher-Yates on the standard library's twister.
Coverage check_swaps(std::int64_t n, DType dtype) {
  std::mt19937 reference(n);
  Array expected(dtype, {n}, {n % 3 == 0 ? 2 : 1});
  Array output = expected;
  Order order(n);
  std::iota(order.begin(), order.end(), 0);
  for (std::int64_t i = 0; i + 1 < n; ++i) std::swap(order[i], order[i + reference() % (n - i)]);
  for (std::int64_t i = 0; i < n; ++i) expected.set(i, order[i]);
  detail::Twister twister{};
  const auto run = [&](const Context& context) {
    twister = seeded_twister(n);
    detail::randperm(output.upload({}), {.twister = &twister}, context);
  };
  return on_every_kernel({}, 1, run, [&] {
    EXPECT_TRUE(output.uploaded_equals(expected)) << n;
    EXPECT_TRUE(is_in_step(twister, reference)) << n;
  });
}

TEST(PhiloxReference, GivesThePublishedAnswers) {
  EXPECT_EQ(philox_rounds({}, {}), (Words{0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8}));
  EXPECT_EQ(philox_rounds({~0U, ~0U, ~0U, ~0U}, {~0U, ~0U}),
            (Words{0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD}));
}

TEST_P(Permutation, SmallCasesReachEveryVariant) {
  for (const std::int64_t n : {1, 5, 300, 2600}) check(n, {.seed = 3, .offset = 8});
  if (device().kind == Device::Kind::cpu) reached_.merge(check_swaps(300, DType::int64));
  EXPECT_TRUE(reached_.is_complete());
}

TEST_P(Permutation, SizesAroundEachThreshold) {
  for (const std::int64_t size : {2, 256, 2560, 4096, 30'083, 65'536, 131'072}) {
    for (const std::int64_t n : {size, size + 1})
      check(n, {.seed = ~0ULL - n, .offset = (1ULL << 34) - 4});
  }
  if (device().kind == Device::Kind::cuda) check((1 << 21) + 1, {.seed = 1});
}

TEST_P(Permutation, EqualKeysAreShuffled) {
  for (const std::int64_t n : {2, 3, 4, 30, 3000}) {
    int tied = 0;
    for (std::uint64_t seed = 0; tied < (n < 100 ? 40 : 3); ++seed) {
      if (expected_for(n, {.seed = seed}).has_ties)
        tied += static_cast<int>(check(n, {.seed = seed}));
    }
  }
}

TEST_P(Permutation, EveryDTypeUpToItsLastExactNumber) {
  const std::map<DType, std::int64_t> longest{{DType::boolean, 2},     {DType::int8, 128},
                                              {DType::uint8, 256},     {DType::int16, 32'768},
                                              {DType::uint16, 65'536}, {DType::float16, 2049},
                                              {DType::bfloat16, 257}};
  for (const DType dtype : kAllDTypes) {
    const std::int64_t n = longest.contains(dtype) ? longest.at(dtype) : 5000;
    check(n, {}, dtype, n % 2 == 0 ? -2 : 1);
    if (!longest.contains(dtype)) continue;
    Array output(dtype, {n + 1});
    EXPECT_TRUE(is_refused([&] { randperm(output.upload(device()), {}); }));
  }
}

TEST_P(Permutation, AllOutcomesAreEquallyLikely) {
  for (int n = 2; n <= 5; ++n) EXPECT_TRUE(has_even_outcomes(ours(), n)) << n;
}

TEST_P(Permutation, PositionsAndParitiesAreEven) {
  EXPECT_TRUE(has_even_positions(ours(), 1 << 16));
  EXPECT_TRUE(has_even_parity(ours(), 1 << 12));
  EXPECT_TRUE(has_even_parity(ours(), 4099));
}

TEST(UniformityTests, CatchBiasedShuffles) {
  std::mt19937_64 random(1);
  const auto swapping_with =
      [&](const std::function<std::int64_t(std::int64_t, std::int64_t)>& pick) {
        return [pick](std::int64_t n) {
          Order order(n);
          std::iota(order.begin(), order.end(), 0);
          for (std::int64_t i = 0; i < n; ++i) std::swap(order[i], order[pick(i, n)]);
          return order;
        };
      };
  const auto below = [&](std::int64_t n) { return static_cast<std::int64_t>(random() % n); };
  const Shuffle fair = swapping_with([&](auto i, auto /*n*/) { return below(i + 1); });
  const Shuffle with_any_place = swapping_with([&](auto /*i*/, auto n) { return below(n); });
  const Shuffle with_one_cycle =
      swapping_with([&](auto i, auto /*n*/) { return i == 0 ? 0 : below(i); });
  EXPECT_TRUE(has_even_outcomes(fair, 4) && has_even_positions(fair, 1 << 16) &&
              has_even_parity(fair, 1 << 12));
  EXPECT_FALSE(has_even_outcomes(with_any_place, 4));
  EXPECT_FALSE(has_even_positions(with_any_place, 1 << 16));
  EXPECT_FALSE(has_even_parity(with_one_cycle, 1 << 12));
}

TEST(Swaps, DrawTheStandardTwistersWordsOnEveryInstructionSet) {
  for (const std::int64_t n : {1, 2, 33, 34, 513, 514, 545, 546, 625, 626, 1058, 70'001}) {
    for (const DType dtype : {DType::int64, DType::int32}) check_swaps(n, dtype);
  }
}

TEST_P(Permutation, BadArgumentsAreRefusedWithNothingWritten) {
  Array output(DType::int64, {4});
  const View view = output.upload(device());
  EXPECT_TRUE(is_refused([&] { randperm(view, {.offset = 2}); }));
  EXPECT_TRUE(
      is_refused([&] { randperm(View(view.data(), DType::int64, {2, 2}, {2, 1}, device()), {}); }));
  EXPECT_TRUE(
      is_refused([&] { randperm(View(view.data(), DType::int64, {4}, {0}, device()), {}); }));
  EXPECT_TRUE(is_refused([&] {
    randperm(View(view.data(), DType::int64, {(1LL << 32) + 1}, {1}, Device::cuda()), {});
  }));
  const Philox state{.seed = 1, .offset = 4};
  EXPECT_EQ(randperm(View(view.data(), DType::int64, {0}, {1}, device()), state), state);
  EXPECT_TRUE(output.uploaded_equals(output));
}

GEMCUT_TEST_ON_EACH_DEVICE(Permutation);

}  // namespace
}  // namespace gemcut::test
