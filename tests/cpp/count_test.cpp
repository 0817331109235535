// Results of the count family. Tests named Small* are the ones for compute-sanitizer.

#include "gemcut/count.h"

#include <atomic>
#include <bit>
#include <thread>

#include "fixture.h"
#include "gemcut/detail/short_sums.h"

namespace gemcut::test {
namespace {

constexpr std::array kIntegers{DType::int8, DType::uint8, DType::int16, DType::int32, DType::int64};

template <class T>
T sum_as_on_a_gpu(const std::vector<T>& row) {
  std::vector<T> lanes(std::min<std::size_t>(std::bit_floor(row.size()), 32));
  for (std::size_t i = 0; i < row.size(); ++i) lanes[i % lanes.size()] += row[i];
  for (std::size_t half = lanes.size() / 2; half > 0; half /= 2)
    for (std::size_t i = 0; i < half; ++i) lanes[i] += lanes[i + half];
  return lanes[0];
}

template <class T>
T sum_as_on_the_host(const std::vector<T>& row) {
  constexpr std::size_t kLanes = detail::kSumVectorBytes / sizeof(T);
  const std::size_t lanes = row.size() < kLanes ? 1 : kLanes;
  const std::size_t vectors = row.size() / lanes;
  T sum = 0;
  for (std::size_t i = vectors * lanes; i < row.size(); ++i) sum += row[i];
  for (std::size_t lane = 0; lane < lanes; ++lane) {
    std::array<T, 4> chains{};
    for (std::size_t i = 0; i < vectors; ++i)
      chains[i < vectors / 4 * 4 ? i % 4 : 0] += row[i * lanes + lane];
    sum += chains[0] + chains[1] + chains[2] + chains[3];
  }
  return sum;
}

class Count : public WithArrays {
 protected:
  void check_sums(DType dtype, const Sizes& sizes, const Sizes& kept, Data data = Data::extremes) {
    Array input = values_of(dtype, {sizes}, data);
    const View from = input.upload(device());
    for (const bool counts : {true, false}) {
      if (!counts && is_float(dtype)) break;
      std::vector<std::uint64_t> sums(Array(DType::uint8, kept).size());
      for (std::int64_t i = 0; i < input.size(); ++i) {
        const long double own = number_in(dtype, input.get(i));
        sums[number_of(coordinates_of(i, sizes), kept)] +=
            static_cast<__int128>(counts && own != 0 ? 1 : own);
      }
      check(
          DType::int64, {kept}, [&](const Sizes& place) { return sums[number_of(place, kept)]; },
          [&](const View& to, const Context& context) {
            (counts ? count_nonzero : sum_integers)(from, to, context);
          });
    }
  }

  template <class T>
  void check_short_sums(std::int64_t rows, std::int64_t length, Data data = Data::bell) {
    Array input = values_of(dtype_of<T>(), {{rows, length}}, data);
    for (std::int64_t i = 0; i < length; ++i) input.set(i, bits_for(dtype_of<T>(), -0.0));
    const View from = input.upload(device());
    const auto sum_at = [&](const Sizes& place) {
      std::vector<T> row(length);
      for (std::int64_t i = 0; i < length; ++i)
        row[i] = static_cast<T>(number_in(dtype_of<T>(), input.get(place[0] * length + i)));
      return bits_for(dtype_of<T>(), device().kind == Device::Kind::cuda ? sum_as_on_a_gpu(row)
                                                                         : sum_as_on_the_host(row));
    };
    check(
        dtype_of<T>(), {{rows}}, sum_at,
        [&](const View& to, const Context& context) { detail::sum_short_rows(from, to, context); },
        true);
  }

  /// One element, which no subsample finds, is the `greatest`.
  void check_bincount(DType dtype, std::int64_t count, std::int64_t bound, std::int64_t greatest,
                      std::int64_t least_bins = 0) {
    Array input = array_of(dtype, {{count}}, false);
    Sizes counts(std::max(count > 0 ? greatest + 1 : 0, least_bins));
    for (std::int64_t i = 0; i < count; ++i) {
      input.set(i, i == count / 2 ? greatest : up_to(up_to(bound)) - 1);
      ++counts[input.get(i)];
    }
    const View from = input.upload(device());
    check(
        DType::int64, {{std::ssize(counts)}}, [&](const Sizes& place) { return counts[place[0]]; },
        [&](const View& to, const Context& context) {
          EXPECT_EQ(bincount(
                        from, [&](std::int64_t) { return to; }, {least_bins}, context),
                    std::ssize(counts));
        });
  }

  template <class T>
  void check_histogram(const Sizes& sizes, std::int64_t bins, T least, T greatest,
                       Data data = Data::bell) {
    Array input = values_of(dtype_of<T>(), {sizes}, data);
    input.set(0, bits_for(dtype_of<T>(), greatest));
    std::vector<double> counts(bins);
    for (std::int64_t i = 0; i < input.size(); ++i) {
      const auto own = static_cast<T>(number_in(dtype_of<T>(), input.get(i)));
      if (own >= least && own <= greatest)
        ++counts[std::min(
            static_cast<std::int64_t>((own - least) * static_cast<T>(bins) / (greatest - least)),
            bins - 1)];
    }
    const View from = input.upload(device());
    check(
        dtype_of<T>(), {{bins}},
        [&](const Sizes& place) { return bits_for(dtype_of<T>(), counts[place[0]]); },
        [&](const View& to, const Context& context) {
          histogram(from, least, greatest, to, context);
        });
  }
};

TEST_P(Count, SmallCasesReachEveryVariant) {
  for (const DType dtype : kAllDTypes) {
    check_sums(dtype, {300, 6}, {300, 1});
    check_sums(dtype, {40, 64}, {1, 64});
    check_sums(dtype, {3001}, {1});
  }
  check_sums(DType::int16, {3, 0}, {3, 1});
  for (const DType dtype : kIntegers) check_bincount(dtype, 3001, 100, 127, 5);
  check_bincount(DType::int32, 3001, 30'000, 50'000);
  check_bincount(DType::int64, 0, 1, 0, 3);
  check_histogram({3001}, 77, -1.3F, 2.1F);
  check_histogram({31, 9}, 5, 0.0, 1.0, Data::extremes);
  EXPECT_TRUE(coverage_.is_complete());
}

TEST_P(Count, SmallRowsOfFloatsAreAddedInStocksOrder) {
  for (int length = 2; length < detail::kShortRowBound; length += length < 41 ? 1 : 43) {
    check_short_sums<float>(5000 / length, length);
    check_short_sums<double>(5000 / length, length, length % 3 == 0 ? Data::extremes : Data::bell);
  }
  check_short_sums<float>(1001, 64);
  EXPECT_TRUE(coverage_.is_complete());
}

TEST_P(Count, LargeInputsAreSharedOutAndOverflowNoNarrowSum) {
  threads_ = 5;
  for (const DType dtype : {DType::boolean, DType::int8, DType::uint16}) {
    check_sums(dtype, {400'001}, {1}, Data::all_equal);
    check_sums(dtype, {70'001, 8}, {1, 8}, Data::all_equal);
  }
  for (const std::int64_t bound : {1, 2560, 40'000})
    check_bincount(DType::int64, 400'001, bound, bound);
  check_bincount(DType::int32, 1000, 10, 2'200'000);
  check_histogram({400'001}, 2048, -4.0F, 4.0F);
}

TEST_P(Count, SeededRandomCases) {
  has_any_strides_ = true;
  for (int turn = 0; turn < 150; ++turn) {
    threads_ = static_cast<int>(up_to(6));
    const Sizes sizes = any_sizes(0, 20'000, random_);
    check_sums(any_of(kAllDTypes), sizes, narrower(sizes));
    check_bincount(any_of(kIntegers), up_to(2000), 100, 100 + turn % 20, up_to(200));
    check_histogram(sizes, up_to(300), -0.7F, 0.1F * static_cast<float>(up_to(30)));
  }
}

TEST_P(Count, BadArgumentsAreRefusedWithNothingWritten) {
  Array input = values_of(DType::float32, {{9}});
  Array output(DType::int64, {2});
  const View from = input.upload(device());
  const View to = output.upload(device());
  const auto giving = [&](std::int64_t) { return to; };
  EXPECT_TRUE(is_refused([&] { sum_integers(from, to); }));
  EXPECT_TRUE(is_refused([&] { detail::sum_short_rows(from, to, {}); }));
  EXPECT_TRUE(is_refused([&] { count_nonzero(from, to); }));
  EXPECT_TRUE(is_refused([&] { bincount(from, giving); }));
  EXPECT_TRUE(is_refused([&] { histogram(from, 1, 1, to); }));
  EXPECT_TRUE(is_refused([&] { histogram(from, 0, INFINITY, to); }));
  for (const DType dtype : {DType::int8, DType::int32, DType::int64}) {
    Array numbers(dtype, {2000});
    for (std::int64_t i = 0; i < 2000; ++i) numbers.set(i, i == 77 ? -1 : 1);
    EXPECT_TRUE(is_out_of_range([&] { bincount(numbers.upload(device()), giving); }));
  }
  EXPECT_TRUE(output.uploaded_equals(output));
}

/// The sanitized build is the one that would see a stray access.
TEST(CountOnTheHost, ElementsThatChangeMeanwhileLeadNowhereElse) {
  constexpr std::int64_t kSize = 20'000;
  std::vector<std::int64_t> numbers(kSize, 1);
  const std::jthread writer([&](const std::stop_token& token) {
    for (std::int64_t turn = 0; !token.stop_requested(); ++turn) {
      const std::atomic_ref number(numbers[turn * 7919 % kSize]);
      number = 2 + turn % 9999;
      number = 1;
    }
  });
  for (int turn = 0; turn < 600; ++turn) {
    Sizes counts;
    const auto make_output = [&](std::int64_t bins) {
      counts.resize(bins);
      return View(counts.data(), {bins});
    };
    bincount({numbers.data(), {kSize}}, make_output, {}, {.threads = 1});
    EXPECT_LE(std::reduce(counts.begin(), counts.end()), kSize);
  }
}

GEMCUT_TEST_ON_EACH_DEVICE(Count);

}  // namespace
}  // namespace gemcut::test
