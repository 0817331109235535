// Results of the layout family. Tests named Small* are the ones for compute-sanitizer.

#include "gemcut/layout.h"

#include "fixture.h"

namespace gemcut::test {
namespace {

constexpr std::array kOneDTypePerWidth{DType::uint8, DType::float16, DType::float32, DType::uint64};
constexpr std::array kBorders{Border::constant, Border::reflect, Border::replicate, Border::wrap};

class Layout : public WithArrays {
 protected:
  void check_copy(DType from, const Shape& shape, DType to, const Sizes& sizes) {
    SCOPED_TRACE(testing::Message() << "dtype " << static_cast<int>(from) << ", strides "
                                    << testing::PrintToString(shape.strides));
    // Whether a float overflows an integer is the processor's business.
    const bool may_be_any = from == to || is_float(to) || to == DType::boolean || !is_float(from);
    Array input = values_of(from, shape, may_be_any ? Data::random_bits : Data::half_zero);
    const View view = input.upload(device());
    const auto bits_at = [&](const Sizes& place) {
      const std::uint64_t bits = input.get(number_of(place, shape.sizes));
      return from == to ? bits : converted_to(to, number_in(from, bits));
    };
    check(
        to, {sizes}, bits_at,
        [&](const View& output, const Context& context) { gemcut::copy(view, output, context); },
        from != to);
  }

  void check_move(DType dtype, const Shape& shape) { check_copy(dtype, shape, dtype, shape.sizes); }

  void check_concatenate(DType dtype, Sizes sizes, int dim, const Sizes& lengths) {
    std::vector<Array> inputs;
    std::vector<View> views;
    inputs.reserve(lengths.size());
    for (const std::int64_t length : lengths) {
      sizes[dim] = length;
      views.push_back(
          inputs.emplace_back(values_of(dtype, {sizes}, Data::random_bits)).upload(device()));
    }
    const auto bits_at = [&](Sizes place) {
      std::size_t part = 0;
      while (place[dim] >= lengths[part]) place[dim] -= lengths[part++];
      Sizes own = sizes;
      own[dim] = lengths[part];
      return inputs[part].get(number_of(place, own));
    };
    sizes[dim] = std::reduce(lengths.begin(), lengths.end());
    check(dtype, {sizes}, bits_at, [&](const View& output, const Context& context) {
      concatenate(views, dim, output, context);
    });
  }

  /// `source_of` gives the input's coordinates, of which any outside it stands for `constant`.
  void check_remap(DType dtype, const Sizes& input_sizes, const Sizes& sizes,
                   std::uint64_t constant, const std::function<Sizes(Sizes)>& source_of,
                   const std::function<void(const View&, const View&, const Context&)>& call) {
    Array input = values_of(dtype, {input_sizes}, Data::random_bits);
    const View view = input.upload(device());
    const auto bits_at = [&](const Sizes& place) {
      const Sizes source = source_of(place);
      for (std::size_t dim = 0; dim < source.size(); ++dim) {
        if (source[dim] < 0 || source[dim] >= input_sizes[dim]) return constant;
      }
      return input.get(number_of(source, input_sizes));
    };
    check(dtype, {sizes}, bits_at,
          [&](const View& output, const Context& context) { call(view, output, context); });
  }

  void check_pad(DType dtype, Border border, const Sizes& input, const Sizes& start,
                 const Sizes& sizes) {
    const PadOptions options{border, random_()};
    const auto source_of = [&](Sizes place) {
      for (std::size_t dim = 0; dim < place.size(); ++dim) {
        const std::int64_t own = place[dim] - start[dim];
        const std::int64_t last = input[dim] - 1;
        place[dim] =
            std::array{own, last - std::abs(last - std::abs(own)),
                       std::clamp<std::int64_t>(own, 0, last), (own + input[dim]) % input[dim]}
                .at(static_cast<int>(border));
      }
      return place;
    };
    check_remap(dtype, input, sizes, options.bits, source_of,
                [&](const View& from, const View& to, const Context& context) {
                  pad(from, Dims(start), to, options, context);
                });
  }

  void check_resize(DType dtype, const Sizes& input, const Sizes& sizes) {
    std::vector<float> steps(sizes.size());
    for (std::size_t dim = 0; dim < sizes.size(); ++dim)
      steps[dim] = static_cast<float>(input[dim]) / static_cast<float>(sizes[dim]);
    const auto source_of = [&](Sizes place) {
      for (std::size_t dim = 0; dim < place.size(); ++dim)
        place[dim] = std::min(
            static_cast<std::int64_t>(static_cast<float>(place[dim]) * steps[dim]), input[dim] - 1);
      return place;
    };
    check_remap(dtype, input, sizes, 0, source_of,
                [&](const View& from, const View& to, const Context& context) {
                  resize_nearest(from, steps, to, context);
                });
  }

  /// Unfolds, and for floats also pools.
  void check_windows(DType dtype, const Sizes& input_sizes, const Windows& windows,
                     Data data = Data::bell) {
    const auto& [down, along] = windows;
    const auto count = [&](int dim) {
      const Window& own = windows.at(dim);
      return (input_sizes[2 + dim] + 2 * own.padding - own.dilation * (own.size - 1) + own.stride -
              1) /
             own.stride;
    };
    if (count(0) <= 0 || count(1) <= 0) return;
    const auto source_of = [&](const Sizes& at) {
      return Sizes{at[0], at[1], at[4] * down.stride + at[2] * down.dilation - down.padding,
                   at[5] * along.stride + at[3] * along.dilation - along.padding};
    };
    check_remap(dtype, input_sizes,
                {input_sizes[0], input_sizes[1], down.size, along.size, count(0), count(1)}, 0,
                source_of, [&](const View& from, const View& to, const Context& context) {
                  unfold(from, windows, to, context);
                });
    if (!is_float(dtype) || (down.dilation > 1 && down.padding > 0) ||
        (along.dilation > 1 && along.padding > 0))
      return;

    Array input = values_of(dtype, {input_sizes}, data);
    const auto winner_at = [&](const Sizes& place) {
      std::int64_t winner = -1;
      for (std::int64_t i = 0; i < down.size * along.size; ++i) {
        const Sizes at =
            source_of({place[0], place[1], i / along.size, i % along.size, place[2], place[3]});
        if (at[2] < 0 || at[2] >= input_sizes[2] || at[3] < 0 || at[3] >= input_sizes[3]) continue;
        const long double own = number_in(dtype, input.get(number_of(at, input_sizes)));
        if (winner < 0 || std::isnan(own) || own > number_in(dtype, input.get(winner)))
          winner = number_of(at, input_sizes);
      }
      return winner;
    };
    const Sizes sizes{input_sizes[0], input_sizes[1], count(0), count(1)};
    const View from = input.upload(device());
    check(
        dtype, {sizes}, [&](const Sizes& place) { return input.get(winner_at(place)); },
        [&](const View& to, const Context& context) { max_pool(from, windows, to, {}, context); },
        true);
    Array values(dtype, sizes);
    check(
        DType::int64, {sizes},
        [&](const Sizes& place) { return winner_at(place) % (input_sizes[2] * input_sizes[3]); },
        [&](const View& to, const Context& context) {
          max_pool(from, windows, values.upload(device()), to, context);
        });
  }
};

TEST_P(Layout, SmallCasesReachEveryVariant) {
  for (const DType dtype : kOneDTypePerWidth) {
    check_move(dtype, {{67, 130}, {1, 67}});
    check_move(dtype, {{3, 1500}, {1, 3}});
    check_move(dtype, {{70, 64}, {66, 1}});
    check_concatenate(dtype, {300, 1}, 1, {1, 1, 1});
    check_concatenate(dtype, {9, 1, 4}, 1, {4, 0, 8});
    for (const Border border : kBorders)
      check_pad(dtype, border, {2, 9, 40}, {0, 2, 3}, {2, 12, 47});
    check_resize(dtype, {2, 14, 3}, {2, 46, 3});
    check_pad(dtype, Border::constant, {19, 5, 3}, {0, 1, 2}, {19, 7, 6});
    check_windows(dtype, {2, 2, 9, 40}, {{{3, 2, 1, 1}, {3, 2, 1, 1}}});
  }
  EXPECT_TRUE(coverage_.is_complete());
}

TEST_P(Layout, ResizesOfManyShortLines) {
  for (const bool has_any_strides : {false, true, true, true}) {
    has_any_strides_ = has_any_strides;
    check_resize(DType::float32, {3, 2000, 6, 2}, {3, 2000, 9, 3});
    check_resize(DType::uint8, {40, 3, 2, 2}, {40, 7, 3, 5});
  }
}

TEST_P(Layout, EveryConversion) {
  for (const DType from : kConvertible) {
    for (const DType to : kConvertible) {
      check_copy(from, {{4500}}, to, {4500});
      check_copy(from, {{9, 33}, {1, 9}}, to, {9, 33});
    }
  }
}

TEST_P(Layout, EveryShuffleAtSizesAroundItsVectors) {
  for (const DType dtype : kOneDTypePerWidth) {
    for (const std::int64_t length : {1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 33, 65, 129}) {
      for (const std::int64_t few : {2, 3, 4, 5, 17}) {
        check_move(dtype, {{length, few}, {1, length}});
        check_move(dtype, {{few, length}, {1, few}});
        check_move(dtype, {{2, length}, {1000, few}});
      }
      check_move(dtype, {{3, length}, {200, -1}});
      check_move(dtype, {{20, length}, {200, 1}});
      check_copy(dtype, {{20, 1}}, dtype, {20, length});
    }
  }
}

TEST_P(Layout, ManyPartsAndWindowsOfEveryKindOfData) {
  for (const std::int64_t count : {1, 2, 5, 64, 65, 150})
    check_concatenate(DType::float32, {37, 1}, 1, Sizes(count, 1));
  for (const DType dtype : {DType::float16, DType::bfloat16, DType::float32}) {
    for (const Data data : {Data::extremes, Data::few_values, Data::mostly_lowest}) {
      for (const std::int64_t side : {2, 3, 4})
        check_windows(dtype, {1, 2, 11, 53}, {{{side, side - 1, 1, 1}, {side, side - 1, 1, 1}}},
                      data);
    }
  }
}

TEST_P(Layout, LargeInputsAreSharedOut) {
  threads_ = 5;
  check_move(DType::float16, {{1030, 1029}, {1, 1030}});
  check_copy(DType::uint8, {{2, 3, 60'001}, {180'003, 1, 3}}, DType::float32, {2, 3, 60'001});
  check_concatenate(DType::float32, {30'001, 1}, 1, {1, 1, 1});
  check_concatenate(DType::float32, {2, 1}, 1, {50'000, 3, 40'001});
  check_pad(DType::float32, Border::reflect, {3, 40'000}, {1, 5}, {5, 40'009});
  check_windows(DType::float32, {1, 3, 130, 200}, {{{2, 2, 0, 1}, {2, 2, 0, 1}}});
}

TEST_P(Layout, SeededRandomCases) {
  for (int turn = 0; turn < 600; ++turn) {
    threads_ = static_cast<int>(up_to(6));
    has_any_strides_ = random_() % 4 != 0;
    const DType dtype = any_of(kOneDTypePerWidth);
    const Sizes sizes = any_sizes(1, turn % 6 < 2 ? 40'000 : 2000, random_);
    const Border border = any_of(kBorders);
    Sizes start(sizes.size());
    Sizes changed = sizes;
    for (int times = 0; times < 3; ++times) {
      const std::size_t dim = random_() % sizes.size();
      start[dim] = up_to(2 * sizes[dim] - 1) - sizes[dim];
      changed[dim] = std::min(up_to(start[dim] + 2 * sizes[dim] - 1), 3 * sizes[dim]);
    }
    const auto any_window = [&] {
      const std::int64_t size = up_to(4);
      return Window{size, up_to(3), up_to(size / 2 + 1) - 1, up_to(2)};
    };
    if (turn % 6 == 0) check_copy(dtype, {narrower(sizes)}, dtype, sizes);
    if (turn % 6 == 1) check_copy(any_of(kConvertible), {sizes}, any_of(kConvertible), sizes);
    if (turn % 6 == 2)
      check_concatenate(dtype, sizes, static_cast<int>(random_() % sizes.size()),
                        {up_to(9), up_to(2) - 1, up_to(20)});
    const Sizes& input = sizes;
    if (turn % 6 == 3) check_pad(dtype, border, input, start, changed);
    if (turn % 6 == 4) check_resize(dtype, input, changed);
    if (turn % 6 == 5)
      check_windows(dtype, {up_to(2), up_to(4), up_to(12), up_to(40)},
                    {any_window(), any_window()});
  }
}

TEST_P(Layout, BadArgumentsAreRefusedWithNothingWritten) {
  Array input = values_of(DType::float32, {{1, 1, 3, 3}});
  Array output(DType::float32, {1, 1, 3, 3});
  const View from = input.upload(device());
  const View to = output.upload(device());
  EXPECT_TRUE(is_refused([&] { gemcut::copy(to, to); }));
  EXPECT_TRUE(
      is_refused([&] { gemcut::copy({from.data(), DType::uint32, {3}, {1}, device()}, to); }));
  EXPECT_TRUE(is_refused([&] { concatenate(std::array{from, from}, 2, to); }));
  EXPECT_TRUE(is_refused([&] { concatenate({}, 2, to); }));
  EXPECT_TRUE(is_refused([&] { pad(from, {0, 0, 3, 0}, to, {Border::reflect}); }));
  EXPECT_TRUE(is_refused([&] { pad(from, {0, 0, 0, -4}, to, {Border::wrap}); }));
  EXPECT_TRUE(is_refused([&] { pad(from, {1, 1, 1, 1}, to); }));
  EXPECT_TRUE(is_refused([&] { resize_nearest(from, std::array{1.0F, 1.0F, 0.0F, 1.0F}, to); }));
  EXPECT_TRUE(is_refused([&] { unfold(from, {}, to); }));
  EXPECT_TRUE(is_refused([&] { max_pool(from, {{{1, 2}, {}}}, to); }));
  EXPECT_TRUE(is_refused([&] { max_pool(from, {{{0}, {}}}, to); }));
  EXPECT_TRUE(output.uploaded_equals(output));
}

GEMCUT_TEST_ON_EACH_DEVICE(Layout);

}  // namespace
}  // namespace gemcut::test
