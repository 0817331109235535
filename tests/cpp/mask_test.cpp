// Results of the mask family. Tests named Small* are the ones for compute-sanitizer.

#include "gemcut/mask.h"

#include <atomic>
#include <thread>

#include "kernels.h"
#include "layouts.h"
#include "values.h"

namespace gemcut::test {
namespace {

constexpr std::array kMovedDTypes{DType::boolean, DType::uint8, DType::float16, DType::float32,
                                  DType::int64};

struct Case {
  DType dtype = DType::float32;
  double share = 0.5;  ///< Of trues.
  int threads = 3;
  bool has_any_strides = false;
};

class Mask : public OnEachDevice {
 protected:
  Array array_of(DType dtype, const Sizes& sizes, bool is_input) {
    return {dtype, sizes, test_.has_any_strides ? any_strides(sizes, is_input, random_) : Sizes()};
  }

  Array values_of(const Sizes& sizes, bool is_input = true) {
    Array values = array_of(test_.dtype, sizes, is_input);
    // A target's untouched booleans may be rewritten, so they are clean.
    const std::uint64_t used = test_.dtype == DType::boolean && !is_input ? 1 : ~std::uint64_t{0};
    for (std::int64_t i = 0; i < values.size(); ++i)
      values.set(i, random_() % 4 == 0 ? 0 : random_() & used);
    return values;
  }

  /// A true has a single bit, or is a NaN. A false may be -0.
  Array truths_of(DType dtype, const Sizes& sizes) {
    Array truths = array_of(dtype, sizes, true);
    const int bits = 8 * size_of(dtype) - (is_float(dtype) ? 1 : 0);
    std::bernoulli_distribution is_true(test_.share);
    for (std::int64_t i = 0; i < truths.size(); ++i) {
      const std::uint64_t sign = is_float(dtype) ? random_() % 2 << bits : 0;
      const std::uint64_t one =
          random_() % 9 == 0 ? ~std::uint64_t{0} : std::uint64_t{1} << random_() % bits;
      truths.set(i, sign | (is_true(random_) ? one : 0));
    }
    return truths;
  }

  static Sizes trues_in(const Array& truths, DType dtype) {
    Sizes trues;
    for (std::int64_t i = 0; i < truths.size(); ++i) {
      if (number_in(dtype, truths.get(i)) != 0) trues.push_back(i);
    }
    return trues;
  }

  [[nodiscard]] std::uint64_t moved(std::uint64_t bits) const {
    return test_.dtype == DType::boolean ? static_cast<std::uint64_t>(bits != 0) : bits;
  }

  void check(Array& output, const Array& expected,
             const std::function<void(const View&, const Context&)>& call) {
    if (HasFailure()) return;
    SCOPED_TRACE(testing::Message() << "dtype " << static_cast<int>(test_.dtype) << ", "
                                    << output.size() << " results");
    coverage_.merge(on_every_kernel(
        device(), test_.threads,
        [&](const Context& context) { call(output.upload(device()), context); },
        [&] { EXPECT_TRUE(output.uploaded_equals(expected)); }));
  }

  void check_nonzero(const Sizes& sizes) {
    SCOPED_TRACE("nonzero of " + testing::PrintToString(sizes));
    Array input = truths_of(test_.dtype, sizes);
    const Sizes trues = trues_in(input, test_.dtype);
    const Sizes shape{std::ssize(trues), std::ssize(sizes)};
    Array output(DType::int64, shape, random_() % 2 == 0 ? Sizes{1, shape[0]} : Sizes());
    Array expected = output;
    for (std::int64_t i = 0; const std::int64_t place : trues) {
      for (const std::int64_t coordinate : coordinates_of(place, sizes))
        expected.set(i++, coordinate);
    }
    const View from = input.upload(device());
    check(output, expected, [&](const View& to, const Context& context) {
      EXPECT_EQ(nonzero(from, [&](std::int64_t) { return to; }, context), shape[0]);
    });
  }

  /// Selects, and assigns, by a mask over the dimensions from `dim` up to `end`.
  void check_packing(const Sizes& sizes, int dim, int end) {
    SCOPED_TRACE(testing::Message()
                 << "dims " << dim << " to " << end << " of " << testing::PrintToString(sizes));
    Array mask = truths_of(DType::boolean, Sizes(sizes.begin() + dim, sizes.begin() + end));
    const View by = mask.upload(device());
    const Sizes trues = trues_in(mask, DType::boolean);
    const std::int64_t count = std::ssize(trues);
    const std::int64_t outer =
        Array(DType::uint8, Sizes(sizes.begin(), sizes.begin() + dim)).size();
    const std::int64_t inner = Array(DType::uint8, Sizes(sizes.begin() + end, sizes.end())).size();
    const auto packed_sizes = [&](std::int64_t length) {
      Sizes own = sizes;
      own.insert(own.erase(own.begin() + dim, own.begin() + end), length);
      return own;
    };
    const auto for_each_pair = [&](std::int64_t length, const auto& visit) {
      for (std::int64_t line = 0; line < outer; ++line) {
        for (std::int64_t k = 0; k < count; ++k) {
          for (std::int64_t i = 0; i < inner; ++i) {
            visit((line * mask.size() + trues[k]) * inner + i,
                  (line * length + (length > 1 ? k : 0)) * inner + i);
          }
        }
      }
    };

    Array input = values_of(sizes);
    Array output = array_of(test_.dtype, packed_sizes(count), false);
    Array expected = output;
    for_each_pair(count,
                  [&](auto full, auto packed) { expected.set(packed, moved(input.get(full))); });
    const View from = input.upload(device());
    check(output, expected, [&](const View& to, const Context& context) {
      EXPECT_EQ(masked_select(from, dim, by, [&](std::int64_t) { return to; }, context), count);
    });

    const std::int64_t length =
        std::array<std::int64_t, 4>{count, count, count + 3, 1}.at(random_() % 4);
    Array values = values_of(packed_sizes(length));
    Array target = values_of(sizes, false);
    expected = target;
    for_each_pair(length,
                  [&](auto full, auto packed) { expected.set(full, moved(values.get(packed))); });
    const View given = values.upload(device());
    check(target, expected, [&](const View& to, const Context& context) {
      masked_assign(to, dim, by, given, {.allows_spare_values = length > count}, context);
    });
  }

  /// The shapes are the mask's and the two choices'.
  void check_where(const Sizes& sizes, const std::array<Sizes, 3>& shapes) {
    SCOPED_TRACE("where of " + testing::PrintToString(shapes));
    Array mask = truths_of(DType::boolean, shapes[0]);
    Array if_true = values_of(shapes[1]);
    Array if_false = values_of(shapes[2]);
    const View by = mask.upload(device());
    const View first =
        if_true.upload(if_true.size() == 1 && random_() % 2 == 0 ? Device() : device());
    const View second = if_false.upload(device());
    for (const bool is_in_place : {false, true}) {
      Array output = values_of(sizes, false);
      Array expected = output;
      for (std::int64_t i = 0; i < output.size(); ++i) {
        const Sizes place = coordinates_of(i, sizes);
        if (mask.get(number_of(place, shapes[0])) != 0) {
          expected.set(i, moved(if_true.get(number_of(place, shapes[1]))));
        } else if (!is_in_place) {
          expected.set(i, moved(if_false.get(number_of(place, shapes[2]))));
        }
      }
      check(output, expected, [&](const View& to, const Context& context) {
        where(by, first, is_in_place ? to : second, to, context);
      });
    }
  }

  void check_truths(const Sizes& sizes, const Sizes& kept) {
    SCOPED_TRACE(testing::PrintToString(sizes) + " to " + testing::PrintToString(kept));
    Array output = array_of(DType::boolean, kept, false);
    const double row =
        static_cast<double>(Array(DType::uint8, sizes).size()) / static_cast<double>(output.size());
    for (const bool is_all : {false, true}) {
      // Both answers are then common.
      test_.share = is_all ? 1 - 1 / (row + 1) : 1 / (row + 1);
      Array input = truths_of(test_.dtype, sizes);
      Array expected = output;
      for (std::int64_t i = 0; i < output.size(); ++i) expected.set(i, is_all ? 1 : 0);
      for (std::int64_t i = 0; i < input.size(); ++i) {
        if ((number_in(test_.dtype, input.get(i)) != 0) == is_all) continue;
        expected.set(number_of(coordinates_of(i, sizes), kept), is_all ? 0 : 1);
      }
      const View from = input.upload(device());
      check(output, expected, [&](const View& to, const Context& context) {
        (is_all ? all : any)(from, to, context);
      });
    }
  }

  void check_isin(Data data, const Sizes& sizes, std::int64_t member_count) {
    Array elements = array_of(test_.dtype, sizes, true);
    Array members = array_of(test_.dtype, {member_count}, true);
    const auto pool = make_values(test_.dtype, data, 2 * member_count + 1, random_);
    for (Array* const each : {&elements, &members}) {
      for (std::int64_t i = 0; i < each->size(); ++i) each->set(i, pool[random_() % pool.size()]);
    }
    std::set<long double> known;
    for (std::int64_t i = 0; i < member_count; ++i)
      known.insert(sort_key_in(test_.dtype, members.get(i)));
    known.erase(kNanSortKey);
    const bool invert = random_() % 2 == 0;
    Array output = array_of(DType::boolean, sizes, false);
    Array expected = output;
    for (std::int64_t i = 0; i < output.size(); ++i) {
      expected.set(i, known.contains(sort_key_in(test_.dtype, elements.get(i))) != invert ? 1 : 0);
    }
    const View from = elements.upload(device());
    const View among = members.upload(device());
    check(output, expected, [&](const View& to, const Context& context) {
      isin(from, among, to, {invert}, context);
    });
  }

  Case test_;
  std::mt19937_64 random_{1};
  Coverage coverage_;
};

TEST_P(Mask, SmallCasesReachEveryVariant) {
  for (const DType dtype : kMovedDTypes) {
    test_ = {.dtype = dtype};
    check_nonzero({7, 300});
    check_packing({17'000}, 0, 1);
    check_packing({3, 9, 40, 2}, 1, 3);
    check_where({5, 320}, {{{320}, {5, 1}, {5, 320}}});
    check_truths({300, 6}, {300, 1});
    check_truths({40, 64}, {1, 64});
    if (dtype != DType::boolean) check_isin(Data::bell, {500}, 30);
  }
  EXPECT_TRUE(coverage_.is_complete());
}

TEST_P(Mask, LengthsAroundEachThreshold) {
  for (const std::int64_t size : {1, 64, 256, 1024, 16'384}) {
    for (const std::int64_t length : {size - 1, size, size + 1}) {
      for (const double share : {0.0, 0.02, 0.5, 1.0}) {
        test_ = {.dtype = kMovedDTypes.at(random_() % 5), .share = share};
        check_nonzero({length});
        check_nonzero({3, length});
        check_packing({2, length}, 1, 2);
        check_where({length}, {{{length}, {}, {length}}});
      }
      check_truths({length}, {1});
      check_truths({9, length}, {9, 1});
    }
  }
}

TEST_P(Mask, EveryDTypeHasItsOwnZeros) {
  for (const DType dtype : kAllDTypes) {
    test_ = {.dtype = dtype};
    check_nonzero({1100});
    for (const std::int64_t length : {1, 3, 8, 12, 130}) check_truths({70, length}, {70, 1});
    check_truths({5, 70}, {1, 70});
  }
}

TEST_P(Mask, ItemsOfEverySize) {
  for (const DType dtype : {DType::uint8, DType::boolean}) {
    test_.dtype = dtype;
    for (std::int64_t bytes = 1; bytes <= 140; ++bytes) check_packing({90, bytes}, 0, 1);
  }
  check_packing({3, 70'000}, 0, 1);
  check_packing({4, 5}, 1, 1);
}

TEST_P(Mask, MembersOfEveryDTypeAndKind) {
  for (const DType dtype : std::span(kAllDTypes).subspan(1)) {
    test_.dtype = dtype;
    for (const Data data : {Data::random_bits, Data::extremes, Data::bell, Data::all_equal}) {
      for (const std::int64_t count : {0, 1, 12, 13, 257}) check_isin(data, {300}, count);
    }
  }
}

TEST_P(Mask, LargeInputsAreSharedOut) {
  for (const double share : {0.003, 0.6}) {
    test_ = {.dtype = DType::int64, .share = share, .threads = 5};
    check_nonzero({301, 1001});
    check_packing({400'001}, 0, 1);
    check_packing({700, 500}, 0, 1);
    check_packing({700, 500}, 1, 2);
  }
  test_.dtype = DType::float32;
  check_where({1'048'579}, {{{1'048'579}, {}, {1'048'579}}});
  check_truths({5000, 80}, {5000, 1});
  check_truths({400'000}, {1});
  check_isin(Data::random_bits, {100'000}, 140'000);
}

TEST_P(Mask, SeededRandomCases) {
  for (int turn = 0; turn < 500; ++turn) {
    test_ = {.dtype = kMovedDTypes.at(random_() % 5),
             .share = std::array{0.01, 0.5, 0.97}.at(random_() % 3),
             .threads = static_cast<int>(1 + random_() % 6),
             .has_any_strides = true};
    const Sizes sizes = any_sizes(0, 20'000, random_);
    const auto narrower = [&] {
      Sizes own = sizes;
      for (std::int64_t& size : own) size = random_() % 3 == 0 ? 1 : size;
      return own;
    };
    const auto any_dim = [&] { return static_cast<int>(random_() % (sizes.size() + 1)); };
    const auto [dim, end] = std::minmax({any_dim(), any_dim()});
    if (turn % 5 == 0) check_nonzero(sizes);
    if (turn % 5 == 1) check_packing(sizes, dim, end);
    if (turn % 5 == 2) check_where(sizes, {narrower(), narrower(), narrower()});
    if (turn % 5 == 3) check_truths(sizes, narrower());
    if (turn % 5 == 4 && test_.dtype != DType::boolean)
      check_isin(kAllData.at(random_() % kAllData.size()), sizes, 90);
  }
}

TEST_P(Mask, BadArgumentsAreRefusedWithNothingWritten) {
  Array mask(DType::boolean, {3, 3});
  Array input(DType::float32, {3, 3});
  Array output(DType::float32, {3, 3});
  for (std::int64_t i = 0; i < input.size(); ++i) input.set(i, i);
  const View by = mask.upload(device());
  const View from = input.upload(device());
  const View to = output.upload(device());
  const auto row = [&](const View& view, std::int64_t length) {
    return View(view.data(), view.dtype(), {length}, {1}, device());
  };
  const auto giving = [](const View& view) { return [=](std::int64_t) { return view; }; };
  EXPECT_TRUE(is_refused([&] { nonzero(by, giving(to)); }));
  EXPECT_TRUE(is_refused([&] { masked_select(from, 0, from, giving(row(to, 9))); }));
  EXPECT_TRUE(is_refused([&] { masked_select(from, 1, by, giving(row(to, 9))); }));
  EXPECT_TRUE(is_refused([&] { masked_select(from, 0, by, giving(row(to, 8))); }));
  EXPECT_TRUE(is_refused([&] { masked_select(to, 0, by, giving(row(to, 9))); }));
  EXPECT_TRUE(is_refused([&] { masked_assign(to, 0, row(by, 2), from); }));
  EXPECT_TRUE(is_refused([&] { masked_assign(to, 0, by, row(by, 9)); }));
  EXPECT_TRUE(is_out_of_range([&] { masked_assign(to, 0, by, row(from, 8)); }));
  EXPECT_TRUE(is_refused([&] { where(from, from, from, to); }));
  EXPECT_TRUE(is_refused([&] { where(by, row(from, 2), from, to); }));
  EXPECT_TRUE(is_refused([&] { where(by, to, from, to); }));
  EXPECT_TRUE(is_refused([&] { any(from, to); }));
  EXPECT_TRUE(is_refused([&] { all(row(from, 4), row(by, 2)); }));
  EXPECT_TRUE(is_refused([&] { isin(from, by, by); }));
  EXPECT_TRUE(is_refused([&] { isin(from, from, row(by, 9)); }));
  EXPECT_TRUE(output.uploaded_equals(output));
  EXPECT_TRUE(mask.uploaded_equals(mask));
}

/// The sanitized build is the one that would see a stray access.
TEST(MaskOnTheHost, AMaskThatChangesMeanwhileIsReadOnce) {
  constexpr std::int64_t kSize = 20'000;
  std::vector<std::uint8_t> bytes(kSize);
  std::vector<std::int64_t> input(kSize);
  std::iota(input.begin(), input.end(), 0);
  const std::jthread writer([&](const std::stop_token& token) {
    for (std::int64_t turn = 0; !token.stop_requested(); ++turn) {
      std::atomic_ref(bytes[turn * 7919 % kSize])
          .store(turn / kSize % 2, std::memory_order_relaxed);
    }
  });
  const View mask(bytes.data(), DType::boolean, {kSize}, {1}, {});
  for (int turn = 0; turn < 600; ++turn) {
    std::vector<std::int64_t> output;
    const auto make_output = [&](std::int64_t count) {
      output.assign(count, -1);
      return View(output.data(), turn % 2 == 0 ? Dims{count, 1} : Dims{count});
    };
    turn % 2 == 0
        ? nonzero(mask, make_output, {.threads = 1})
        : masked_select(View(input.data(), {kSize}), 0, mask, make_output, {.threads = 1});
    EXPECT_EQ(std::ranges::adjacent_find(output, std::greater_equal()), output.end());
    EXPECT_TRUE(output.empty() || (output.front() >= 0 && output.back() < kSize));
  }
}

GEMCUT_TEST_ON_EACH_DEVICE(Mask);

}  // namespace
}  // namespace gemcut::test
