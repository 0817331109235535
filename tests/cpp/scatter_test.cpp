// Results of the scatter family. Tests named Small* are the ones for compute-sanitizer.

#include "gemcut/scatter.h"

#include <map>
#include <thread>

#include "kernels.h"
#include "layouts.h"
#include "scribbler.h"
#include "values.h"

namespace gemcut::test {
namespace {

constexpr std::array kFloats{DType::float16, DType::bfloat16, DType::float32, DType::float64};
constexpr std::array kCombines{Combine::assign, Combine::sum, Combine::product, Combine::max,
                               Combine::min};

enum class Spread : std::uint8_t { even, skewed, sorted, one };
constexpr std::array kSpreads{Spread::even, Spread::skewed, Spread::sorted, Spread::one};

struct Case {
  DType dtype = DType::float32;
  ScatterOptions options{.combine = Combine::sum};
  Spread spread = Spread::even;
  Data data = Data::bell;
  DType index_dtype = DType::int64;
  int threads = 3;
  bool has_any_strides = false;
};

/// One step in `dtype`, with an update of the case's own.
std::uint64_t combined(const Case& test, DType dtype, std::uint64_t own, std::uint64_t update) {
  const ScatterOptions& options = test.options;
  const long double first = number_in(dtype, own);
  const long double second = number_in(test.dtype, update);
  if (dtype == DType::boolean) {
    const bool is_either = options.combine == Combine::sum || options.combine == Combine::max;
    if (options.combine == Combine::assign) return update;
    return is_either ? own | update : own & update;
  }
  if (options.combine == Combine::assign) return update;
  if (options.combine >= Combine::max) {
    return std::isnan(second) || (options.combine == Combine::max ? first < second : second < first)
               ? update
               : own;
  }
  if (!is_float(dtype)) {
    const std::uint64_t scale = static_cast<std::int64_t>(options.scale);
    return options.combine == Combine::sum ? own + scale * update : own * update;
  }
  const auto in = [&]<class Number>(Number a, Number b) {
    const auto rounded = [&](double number) {
      return static_cast<Number>(number_in(test.dtype, bits_for(test.dtype, number)));
    };
    if (options.combine == Combine::product) return bits_for(dtype, a * b);
    const Number scale = rounded(options.scale);
    return bits_for(dtype, options.fuses_scale ? std::fma(b, scale, a) : a + rounded(b * scale));
  };
  return dtype == DType::float64 ? in(static_cast<double>(first), static_cast<double>(second))
                                 : in(static_cast<float>(first), static_cast<float>(second));
}

/// What a place holds after its updates. With no `start`, they alone count.
std::uint64_t folded(const Case& test, std::optional<std::uint64_t> start,
                     std::span<const std::uint64_t> updates) {
  const Combine combine = test.options.combine;
  if (!start && combine != Combine::sum) return folded(test, updates[0], updates.subspan(1));
  const bool widens = test.options.rounds_once && is_float(test.dtype) &&
                      size_of(test.dtype) == 2 &&
                      (combine == Combine::sum || combine == Combine::product);
  const auto converted = [&](DType from, DType to, std::uint64_t bits) {
    return widens ? bits_for(to, static_cast<double>(number_in(from, bits))) : bits;
  };
  std::uint64_t own = converted(test.dtype, DType::float32, start.value_or(0));
  for (const std::uint64_t update : updates)
    own = combined(test, widens ? DType::float32 : test.dtype, own, update);
  return converted(DType::float32, test.dtype, own);
}

class Scatter : public OnEachDevice {
 protected:
  /// The numbers of an update's place in the output, and in the source.
  using Moves = std::vector<std::pair<std::int64_t, std::int64_t>>;
  using Call = std::function<void(const View& input, const View& source, const View& output,
                                  const Context&)>;

  struct Indices {
    Array array;
    Sizes positions;
  };

  static bool is_on_gpu() { return device().kind == Device::Kind::cuda; }

  Array array_of(DType dtype, const Shape& shape, bool is_input) {
    const bool draws = test_.has_any_strides && shape.strides.empty();
    return {dtype, shape.sizes,
            draws ? any_strides(shape.sizes, is_input, random_) : shape.strides};
  }

  /// A GPU gets floats whose sums and products are the same in any order.
  Array values_of(const Sizes& sizes, bool is_input, bool is_ordered) {
    Array values = array_of(test_.dtype, {sizes}, is_input);
    const Combine combine = test_.options.combine;
    const bool gets_ones = !is_ordered && is_float(test_.dtype) &&
                           (combine == Combine::sum || combine == Combine::product);
    for (std::int64_t i = 0;
         const std::uint64_t bits : make_values(test_.dtype, test_.data, values.size(), random_)) {
      values.set(i++, gets_ones ? bits_for(test_.dtype, random_() % 2 == 0 ? 1 : -1) : bits);
    }
    return values;
  }

  Indices indices_of(const Shape& shape, std::int64_t bound) {
    Indices indices{.array = array_of(test_.index_dtype, shape, true)};
    const std::int64_t count = indices.array.size();
    for (std::int64_t i = 0; i < count; ++i) {
      const auto even = std::generate_canonical<double, 32>(random_);
      const std::array fractions{even, std::pow(even, 9),
                                 static_cast<double>(i) / static_cast<double>(count), 0.5};
      const auto position = static_cast<std::int64_t>(fractions.at(static_cast<int>(test_.spread)) *
                                                      static_cast<double>(bound));
      const std::int64_t turns =
          std::array{0, -(i % 2 == 0 ? 0 : 1), static_cast<int>(i % 5) - 3}.at(
              static_cast<int>(test_.options.wrap));
      indices.array.set(i, position + turns * bound);
    }
    for (std::int64_t i = 0; i < count; ++i) {
      indices.positions.push_back((static_cast<std::int32_t>(indices.array.get(i)) + 3 * bound) %
                                  bound);
    }
    return indices;
  }

  /// Any NaN stands for any other, and on a GPU so does either zero. `also` has other results that
  /// are allowed.
  void expect_like(const Array& output, Array expected,
                   const std::function<bool(std::int64_t, std::uint64_t)>& also) const {
    if (output.uploaded_equals(expected)) return;
    Array actual = output;
    actual.download();
    for (std::int64_t i = 0; i < actual.size(); ++i) {
      const bool is_same_number =
          sort_key_in(test_.dtype, actual.get(i)) == sort_key_in(test_.dtype, expected.get(i));
      const bool may_differ = test_.options.combine != Combine::assign &&
                              (std::isnan(number_in(test_.dtype, actual.get(i))) ||
                               (is_on_gpu() && test_.options.combine >= Combine::max));
      if ((is_same_number && may_differ) || also(i, actual.get(i))) expected.set(i, actual.get(i));
    }
    EXPECT_TRUE(output.uploaded_equals(expected));
  }

  void check(const Sizes& sizes, const Sizes& source_sizes, const Moves& moves, const Call& call,
             bool has_input = true) {
    if (HasFailure()) return;
    std::map<std::int64_t, Sizes> senders;
    for (const auto& [target, sender] : moves) senders[target].push_back(sender);
    // Only so many ones add up exactly.
    const auto is_crowded = [](const auto& place) { return place.second.size() > 80; };
    if (is_on_gpu() && is_float(test_.dtype) && size_of(test_.dtype) == 2 &&
        test_.options.combine == Combine::sum && std::ranges::any_of(senders, is_crowded)) {
      test_.dtype = DType::float32;
    }
    SCOPED_TRACE(testing::Message() << "dtype " << static_cast<int>(test_.dtype) << ", combination "
                                    << static_cast<int>(test_.options.combine) << ", "
                                    << testing::PrintToString(source_sizes) << " into "
                                    << testing::PrintToString(sizes));
    Array input = values_of(sizes, true, !is_on_gpu());
    Array source = values_of(source_sizes, true, !is_on_gpu());
    Array output = array_of(test_.dtype, {sizes}, false);
    const bool is_in_place = has_input && random_() % 2 == 0;
    Array expected = output;
    for (std::int64_t i = 0; i < output.size(); ++i) expected.set(i, has_input ? input.get(i) : 0);
    if (is_in_place) output = expected;
    for (const auto& [target, own] : senders) {
      std::vector<std::uint64_t> updates;
      for (const std::int64_t sender : own) updates.push_back(source.get(sender));
      expected.set(target, folded(test_,
                                  test_.options.includes_input ? std::optional(expected.get(target))
                                                               : std::nullopt,
                                  updates));
    }
    const auto was_sent = [&](std::int64_t target, std::uint64_t bits) {
      return is_on_gpu() && test_.options.combine == Combine::assign &&
             std::ranges::any_of(senders[target],
                                 [&](auto sender) { return source.get(sender) == bits; });
    };
    const View from = input.upload(device());
    const View sent =
        source.upload(has_input && source.size() == 1 && random_() % 2 == 0 ? Device() : device());
    const auto run = [&](const Context& context) {
      const View to = output.upload(device());
      call(is_in_place ? to : from, sent, to, context);
    };
    coverage_.merge(on_every_kernel(device(), test_.threads, run,
                                    [&] { expect_like(output, expected, was_sent); }));
  }

  void check_scatter(const Sizes& sizes, int dim, const Shape& index_shape,
                     std::int64_t spare = 0) {
    Indices indices = indices_of(index_shape, sizes[dim]);
    Sizes source_sizes = index_shape.sizes;
    for (std::int64_t& size : source_sizes) size += spare;
    Moves moves;
    for (std::int64_t i = 0; i < indices.array.size(); ++i) {
      Sizes place = coordinates_of(i, index_shape.sizes);
      const std::int64_t sender = number_of(place, source_sizes);
      place[dim] = indices.positions[i];
      moves.emplace_back(number_of(place, sizes), sender);
    }
    const View view = indices.array.upload(device());
    check(sizes, source_sizes, moves,
          [&](const View& input, const View& source, const View& output, const Context& context) {
            scatter(input, dim, view, source, output, test_.options, context);
          });
  }

  /// By the rule of NumPy's documentation. The source is broadcast along the dimensions whose bits
  /// are set.
  void check_put(const Sizes& sizes, const std::vector<int>& dims, const Sizes& shape,
                 std::uint64_t broadcast = 0) {
    std::vector<Indices> indices;
    std::vector<IndexedDim> indexed;
    indices.reserve(dims.size());
    for (const int dim : dims) {
      indices.push_back(indices_of({shape}, sizes[dim]));
      indexed.push_back({.dim = dim, .indices = indices.back().array.upload(device())});
    }
    const int first = dims.back() - dims.front() + 1 == std::ssize(dims) ? dims.front() : 0;
    Sizes selected = sizes;
    for (std::size_t i = dims.size(); i-- > 0;) selected.erase(selected.begin() + dims[i]);
    selected.insert(selected.begin() + first, shape.begin(), shape.end());
    Sizes source_sizes = selected;
    for (std::size_t dim = 0; dim < selected.size(); ++dim) {
      if ((broadcast >> dim & 1) != 0) source_sizes[dim] = 1;
    }
    Moves moves(Array(DType::uint8, selected).size());
    for (std::int64_t i = 0; i < std::ssize(moves); ++i) {
      Sizes place = coordinates_of(i, selected);
      const std::int64_t sender = number_of(place, source_sizes);
      const std::int64_t own = number_of(std::span(place).first(first + shape.size()), shape);
      place.erase(place.begin() + first, place.begin() + first + std::ssize(shape));
      for (std::size_t k = 0; k < dims.size(); ++k)
        place.insert(place.begin() + dims[k], indices[k].positions[own]);
      moves[i] = {number_of(place, sizes), sender};
    }
    check(sizes, source_sizes, moves,
          [&](const View& input, const View& source, const View& output, const Context& context) {
            index_put(input, indexed, source, output, test_.options, context);
          });
  }

  void check_embedding(std::int64_t rows, std::int64_t width, std::int64_t count) {
    constexpr std::int64_t kPadding = 2;
    test_.options = {.combine = Combine::sum};
    Indices indices = indices_of({{count}}, rows + 1);
    Moves moves;
    for (std::int64_t i = 0; i < count * width; ++i) {
      const std::int64_t row = indices.positions[i / width];
      if (row != kPadding && row < rows) moves.emplace_back(row * width + i % width, i);
    }
    const View view = indices.array.upload(device());
    const auto call = [&](const View&, const View& gradient, const View& output,
                          const Context& context) {
      embedding_backward(gradient, view, output, {.padding_index = kPadding}, context);
    };
    check({rows, width}, {count, width}, moves, call, false);
  }

  void check_segments(std::int64_t sheets, std::int64_t count, std::int64_t rows,
                      std::int64_t columns) {
    if (HasFailure()) return;
    SCOPED_TRACE(testing::PrintToString(Sizes{sheets, count, rows, columns}));
    const SegmentOptions options{
        .combine = test_.options.combine,
        .averages = test_.options.combine == Combine::sum && random_() % 2 == 0,
        .initial = 0.75,
        .has_offsets = random_() % 2 == 0,
        .checks_total = random_() % 2 == 0,
        .rounds_once = test_.options.rounds_once};
    Array input = values_of({sheets, rows, columns}, true, true);
    Array segments =
        array_of(test_.index_dtype, {{sheets, count + (options.has_offsets ? 1 : 0)}}, false);
    Array output = array_of(test_.dtype, {{sheets, count, columns}}, false);
    Array expected = output;
    for (std::int64_t sheet = 0, entry = 0; sheet < sheets; ++sheet) {
      Sizes cuts{0, rows};
      while (std::ssize(cuts) <= count)
        cuts.push_back(static_cast<std::int64_t>(random_() % (rows + 1)));
      std::ranges::sort(cuts);
      if (options.has_offsets) segments.set(entry++, 0);
      for (std::int64_t k = 0; k < count; ++k) {
        const std::int64_t length = cuts[k + 1] - cuts[k];
        segments.set(entry++, options.has_offsets ? cuts[k + 1] : length);
        for (std::int64_t column = 0; column < columns; ++column) {
          std::vector<std::uint64_t> terms(length);
          for (std::int64_t i = 0; i < length; ++i)
            terms[i] = input.get((sheet * rows + cuts[k] + i) * columns + column);
          std::uint64_t bits = folded(test_, bits_for(test_.dtype, 0.75), terms);
          if (options.averages && length > 0) {
            const long double divisor =
                number_in(test_.dtype, bits_for(test_.dtype, static_cast<double>(length)));
            bits = bits_for(test_.dtype, static_cast<double>(number_in(test_.dtype, bits)) /
                                             static_cast<double>(divisor));
          }
          expected.set((sheet * count + k) * columns + column, bits);
        }
      }
    }
    const View from = input.upload(device());
    const View by = segments.upload(device());
    coverage_.merge(on_every_kernel(
        device(), test_.threads,
        [&](const Context& context) {
          segment_reduce(from, by, output.upload(device()), options, context);
        },
        [&] { expect_like(output, expected, [](auto, auto) { return false; }); }));
  }

  void check_one_hot(Sizes sizes, std::int64_t classes) {
    Indices indices = indices_of({sizes}, classes);
    sizes.push_back(classes);
    Array output = array_of(DType::int64, {sizes}, false);
    Array expected = output;
    for (std::int64_t i = 0; i < output.size(); ++i)
      expected.set(i, indices.positions[i / classes] == i % classes ? 1 : 0);
    const View view = indices.array.upload(device());
    coverage_.merge(on_every_kernel(
        device(), test_.threads,
        [&](const Context& context) { one_hot(view, output.upload(device()), context); },
        [&] { EXPECT_TRUE(output.uploaded_equals(expected)); }));
  }

  Case test_;
  std::mt19937_64 random_{1};
  Coverage coverage_;
};

TEST_P(Scatter, SmallCasesReachEveryVariant) {
  for (const DType dtype : {DType::uint8, DType::bfloat16, DType::float32, DType::int64}) {
    for (const Combine combine : {Combine::assign, Combine::sum, Combine::max}) {
      test_ = {.dtype = dtype, .options = {.combine = combine}};
      // Two assignments to one place would race, as they may, and racecheck would report it.
      const bool assigns = combine == Combine::assign;
      if (assigns) test_.spread = Spread::sorted;
      check_put({assigns ? 1571 : 71}, {0}, {1500});
      check_put({assigns ? 29 : 9, 264}, {0}, {20});
      check_put({assigns ? 45 : 5, 3, 6}, {0, 2}, {40});
      check_put({3, assigns ? 9 : 5, 70}, {1}, {7});
      test_.spread = Spread::sorted;
      check_scatter({4, 400}, 1, {{4, 90}});
    }
  }
  for (const std::int64_t width : {1, 4, 35}) {
    test_ = {.options = {.combine = Combine::sum, .is_repeatable = true}, .spread = Spread::skewed};
    check_put({40, width}, {0}, {900});
    for (const std::int64_t count : {200, 3100}) check_embedding(40, width, count);
    check_segments(2, 5, 900, width);
    check_segments(2, 200, 300, width);
  }
  check_one_hot({301}, 7);
  EXPECT_TRUE(coverage_.is_complete());
}

TEST_P(Scatter, EveryDTypeAndCombination) {
  for (const DType dtype : kAllDTypes) {
    for (const Combine combine : kCombines) {
      for (const Data data : {Data::bell, Data::extremes}) {
        test_ = {.dtype = dtype,
                 .options = {.combine = combine, .includes_input = data == Data::bell},
                 .data = data};
        for (const std::int64_t width : {1, 93}) check_put({23, width}, {0}, {50});
      }
    }
  }
}

TEST_P(Scatter, ScalesAndRoundings) {
  for (const DType dtype : kFloats) {
    for (const double scale : {1.0, is_on_gpu() ? -2 : 0.3}) {
      for (const int flags : {0, 1, 2}) {
        test_ = {.dtype = dtype,
                 .options = {.combine = Combine::sum,
                             .scale = scale,
                             .fuses_scale = flags == 1,
                             .rounds_once = flags == 2}};
        for (const std::int64_t rows : {7, 2000}) check_put({rows, 29}, {0}, {60});
        check_scatter({9, 5}, 0, {{70, 4}});
      }
    }
  }
  test_ = {.dtype = DType::int16, .options = {.combine = Combine::sum, .scale = -77}};
  check_put({7, 37}, {0}, {60});
}

TEST_P(Scatter, NarrowItemsAndManyTables) {
  for (const DType index_dtype : {DType::int32, DType::int64}) {
    test_ = {.index_dtype = index_dtype};
    for (const std::int64_t width : {2, 3, 4}) check_put({19, width}, {0}, {3001});
    for (const DType dtype : {DType::int32, DType::int64, DType::float32, DType::float64}) {
      test_.dtype = dtype;
      for (const std::int64_t length : {13, 128, 129, 3001})
        check_scatter({7, 19}, 1, {{7, length}});
      check_scatter({7, 1}, 1, {{7, 22}});
    }
  }
}

TEST_P(Scatter, ItemsOfEverySize) {
  for (std::int64_t width = 1; width <= 70; ++width) {
    test_ = {.dtype = DType::uint8, .options = {}};
    check_put({13, width}, {0}, {29});
    test_ = {};
    check_put({13, width}, {0}, {29});
  }
  for (const std::int64_t width : {255, 256, 257, 1031}) check_put({3, width}, {0}, {5}, 3);
}

TEST_P(Scatter, LengthsAroundEachThreshold) {
  for (const std::int64_t size : {1, 8, 32, 256, 512, 1024, 3072}) {
    for (const std::int64_t count : {size - 1, size, size + 1}) {
      for (const Spread spread : {Spread::even, Spread::one}) {
        test_ = {.spread = spread};
        check_scatter({2, 90}, 1, {{2, count}});
        test_.options.is_repeatable = true;
        check_put({90}, {0}, {count});
        check_embedding(9, 4, count);
      }
      check_segments(1, 1, count, 3);
      check_segments(1, count + 1, 500, 1);
    }
  }
}

TEST_P(Scatter, LargeInputsAreSharedOutForEverySpread) {
  for (const Spread spread : kSpreads) {
    test_ = {.spread = spread, .threads = 5};
    check_put({110'000}, {0}, {300'001});
    check_put({700, 3}, {0}, {40'000}, spread == Spread::skewed ? 3 : 0);
    check_scatter({3000, 8}, 0, {{20'000, 8}, {1, 0}});
    test_.options = {};
    check_scatter({3, 70'001}, 1, {{3, 30'000}});
    check_scatter({1500, 9}, 1, {{1500, 7}});
    test_ = {.dtype = DType::float16,
             .options = {.combine = Combine::sum, .rounds_once = true},
             .spread = spread};
    check_put({5000, 24}, {0}, {9000});
  }
  test_ = {};
  check_segments(2, 3000, 30'000, 5);
  check_one_hot({30'001}, 5);
}

TEST_P(Scatter, SeededRandomCases) {
  for (int turn = 0; turn < 500; ++turn) {
    test_ = {.dtype = kAllDTypes.at(random_() % kAllDTypes.size()),
             .options = {.combine = kCombines.at(random_() % 5),
                         .includes_input = random_() % 3 != 0,
                         .wrap = static_cast<IndexWrap>(random_() % 3),
                         .checks_first = random_() % 2 == 0,
                         .rounds_once = random_() % 2 == 0},
             .spread = kSpreads.at(random_() % 4),
             .index_dtype = random_() % 2 == 0 ? DType::int32 : DType::int64,
             .threads = static_cast<int>(1 + random_() % 6),
             .has_any_strides = true};
    const Sizes sizes = any_sizes(1, 2000, random_);
    const auto dim = static_cast<int>(random_() % sizes.size());
    const auto up_to = [&](std::int64_t most) {
      return static_cast<std::int64_t>(1 + random_() % most);
    };
    if (turn % 5 < 2) {
      std::vector<int> dims;
      for (int each = 0; each < std::ssize(sizes); ++each) {
        if (each == dim || random_() % 3 == 0) dims.push_back(each);
      }
      test_.options.is_repeatable = test_.options.combine == Combine::sum && random_() % 2 == 0;
      check_put(sizes, dims, any_sizes(0, 60, random_), random_() & random_());
    } else if (turn % 5 < 4) {
      Sizes own = sizes;
      for (std::int64_t& size : own) size = random_() % 4 == 0 ? up_to(size) : size;
      own[dim] = up_to(40);
      check_scatter(sizes, dim, {own}, turn % 2);
    } else {
      const Combine combine = kCombines.at(up_to(4));
      test_ = {.dtype = kFloats.at(random_() % 4),
               .options = {.combine = combine,
                           .rounds_once = combine == Combine::product && random_() % 2 == 0},
               .has_any_strides = true};
      check_segments(up_to(3), up_to(9), up_to(700), up_to(20));
      check_embedding(up_to(300), up_to(40), up_to(500));
      check_one_hot(sizes, up_to(20));
    }
  }
}

TEST_P(Scatter, BadArgumentsAreRefusedWithNothingWritten) {
  Array input(DType::float32, {3, 3});
  Array numbers(DType::int64, {3, 3});
  Array output(DType::float32, {3, 3});
  for (std::int64_t i = 0; i < numbers.size(); ++i) {
    numbers.set(i, 1);
    input.set(i, i);
  }
  const View from = input.upload(device());
  const View square = numbers.upload(device());
  const View to = output.upload(device());
  const auto row = [&](const View& view, std::int64_t length) {
    return View(view.data(), view.dtype(), {length}, {1}, device());
  };
  const std::array rows{IndexedDim{0, row(square, 3)}};
  EXPECT_TRUE(is_refused([&] { scatter(from, 2, square, from, to); }));
  EXPECT_TRUE(is_refused([&] { scatter(from, 0, from, from, to); }));
  EXPECT_TRUE(is_refused([&] { scatter(from, 0, square, square, to); }));
  EXPECT_TRUE(is_refused([&] { scatter(from, 0, square, to, to); }));
  EXPECT_TRUE(is_refused([&] { scatter(from, 0, row(square, 3), from, to); }));
  EXPECT_TRUE(is_refused([&] { scatter(from, 0, square, from, to, {.scale = 2}); }));
  EXPECT_TRUE(is_refused([&] { index_put(from, {}, from, to); }));
  EXPECT_TRUE(is_refused([&] { index_put(from, rows, row(from, 2), to); }));
  EXPECT_TRUE(is_refused([&] { index_put(row(from, 9), rows, from, to); }));
  EXPECT_TRUE(is_refused([&] { index_put(from, rows, from, to, {.is_repeatable = true}); }));
  EXPECT_TRUE(is_refused([&] { embedding_backward(from, row(square, 2), to); }));
  EXPECT_TRUE(is_refused([&] { segment_reduce(from, row(square, 2), to); }));
  EXPECT_TRUE(is_refused([&] { segment_reduce(from, row(square, 3), to, {Combine::assign}); }));
  EXPECT_TRUE(is_refused([&] { one_hot(row(square, 3), to); }));
  EXPECT_TRUE(output.uploaded_equals(output));
}

TEST_P(Scatter, SmallBadLengthsAreAnErrorWhereTheTotalIsChecked) {
  Array input(DType::float32, {600});
  Array output(DType::float32, {300});
  for (const std::int64_t bad :
       {std::int64_t{-1}, std::int64_t{1}, std::int64_t{3}, INT64_MIN, INT64_MAX}) {
    Array lengths(DType::int64, {300});
    for (std::int64_t i = 0; i < 300; ++i) lengths.set(i, i == 200 ? bad : 2);
    EXPECT_TRUE(is_out_of_range([&] {
      segment_reduce(input.upload(device()), lengths.upload(device()), output.upload(device()),
                     {.checks_total = true});
    }));
  }
}

TEST(ScatterOnTheHost, ABadIndexIsAnErrorOnEveryKernel) {
  Array source(DType::float32, {5000, 70});
  Array output(DType::float32, {40, 70});
  for (const auto& [wrap, bad] : {std::pair<IndexWrap, std::int64_t>{IndexWrap::none, -1},
                                  {IndexWrap::none, 40},
                                  {IndexWrap::none, (std::int64_t{1} << 32) + 3},
                                  {IndexWrap::negative, -41},
                                  {IndexWrap::negative, INT64_MIN}}) {
    Array indices(DType::int64, {5000});
    for (std::int64_t i = 0; i < 5000; ++i) indices.set(i, i == 4990 ? bad : i % 40);
    for (const bool checks_first : {true, false}) {
      const ScatterOptions options{
          .combine = Combine::sum, .wrap = wrap, .checks_first = checks_first};
      const auto run = [&](const Context& context) {
        const View to = output.upload({});
        try {
          index_put(to, std::array{IndexedDim{0, indices.upload({})}}, source.upload({}), to,
                    options, context);
          ADD_FAILURE() << "it was accepted";
        } catch (const Error& error) {
          if (error.kind() != Error::Kind::out_of_range) throw;
        }
      };
      on_every_kernel({}, 3, run,
                      [&] { EXPECT_TRUE(!checks_first || output.uploaded_equals(output)); });
    }
  }
}

/// The sanitized build is the one that would see a stray access.
TEST(ScatterOnTheHost, IndicesAndLengthsThatChangeMeanwhileLeadNowhereElse) {
  constexpr std::int64_t kSize = 20'000;
  std::vector<std::int64_t> numbers(kSize, 1);
  const std::vector<float> source(kSize, 1);
  const std::jthread writer = scribble_on(numbers);
  for (int turn = 0; turn < 600; ++turn) {
    std::vector<float> output(kSize);
    const View from(source.data(), {kSize});
    const View indices(numbers.data(), {kSize});
    const View to(output.data(), {kSize});
    const bool was_refused = is_out_of_range([&] {
      if (turn % 2 == 0) return segment_reduce(from, indices, to, {}, {.threads = 1});
      scatter(to, 0, indices, from, to, {.combine = Combine::sum}, {.threads = 1});
    });
    EXPECT_TRUE(was_refused || std::reduce(output.begin(), output.end()) == kSize);
  }
}

GEMCUT_TEST_ON_EACH_DEVICE(Scatter);

}  // namespace
}  // namespace gemcut::test
