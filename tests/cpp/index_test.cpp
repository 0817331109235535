// Results of the index family. Tests named Small* are the ones for compute-sanitizer.

#include "gemcut/index.h"

#include <thread>

#include "kernels.h"
#include "layouts.h"
#include "scribbler.h"

namespace gemcut::test {
namespace {

constexpr std::array kOneDTypePerWidth{DType::uint8, DType::float16, DType::float32, DType::int64};

struct Case {
  DType dtype = DType::float32;
  DType index_dtype = DType::int64;
  IndexWrap wrap = IndexWrap::none;
  int threads = 3;
  bool has_any_strides = false;
};

class Index : public OnEachDevice {
 protected:
  /// Indices, and the positions that they stand for.
  struct Indices {
    Array array;
    Sizes positions;
  };

  Array array_of(DType dtype, const Shape& shape, bool is_input) {
    const bool draws = test_.has_any_strides && shape.strides.empty();
    return {dtype, shape.sizes,
            draws ? any_strides(shape.sizes, is_input, random_) : shape.strides};
  }

  Array input_of(const Shape& shape) {
    Array input = array_of(test_.dtype, shape, true);
    for (std::int64_t i = 0; i < input.size(); ++i)
      input.set(i, random_() % 4 == 0 ? 0 : random_());
    return input;
  }

  static std::int64_t number_at(const Array& array, DType dtype, std::int64_t i) {
    return dtype == DType::int32 ? static_cast<std::int32_t>(array.get(i))
                                 : static_cast<std::int64_t>(array.get(i));
  }

  Indices indices_of(const Shape& shape, std::int64_t bound) {
    const std::int64_t turns = test_.wrap == IndexWrap::modulo ? 5 : 1;
    std::uniform_int_distribution any(test_.wrap == IndexWrap::none ? 0 : -turns * bound,
                                      turns * bound - 1);
    Indices indices{.array = array_of(test_.index_dtype, shape, true)};
    for (std::int64_t i = 0; i < indices.array.size(); ++i) indices.array.set(i, any(random_));
    for (std::int64_t i = 0; i < indices.array.size(); ++i) {
      indices.positions.push_back((number_at(indices.array, test_.index_dtype, i) + 5 * bound) %
                                  bound);
    }
    return indices;
  }

  using Call = std::function<void(const View&, const View&, const IndexOptions&, const Context&)>;

  /// `source_of` gives the input's element for the output's coordinates.
  void check(Array input, const Shape& shape,
             const std::function<std::int64_t(const Sizes&)>& source_of, const Call& call) {
    if (HasFailure()) return;
    SCOPED_TRACE(testing::Message() << "dtype " << static_cast<int>(test_.dtype) << ", output "
                                    << testing::PrintToString(shape.sizes));
    Array output = array_of(test_.dtype, shape, false);
    Array expected = output;
    for (std::int64_t i = 0; i < output.size(); ++i) {
      const std::uint64_t bits = input.get(source_of(coordinates_of(i, shape.sizes)));
      expected.set(i, test_.dtype == DType::boolean ? static_cast<std::uint64_t>(bits != 0) : bits);
    }
    const View from = input.upload(device());
    const IndexOptions options{.wrap = test_.wrap, .checks_first = random_() % 2 == 0};
    coverage_.merge(on_every_kernel(
        device(), test_.threads,
        [&](const Context& context) { call(from, output.upload(device()), options, context); },
        [&] { EXPECT_TRUE(output.uploaded_equals(expected)); }));
  }

  /// By the rule of NumPy's documentation. `shape` is the one that the indices are broadcast to.
  void check_index(const Shape& input, const std::vector<int>& dims, const Sizes& shape,
                   const std::vector<Shape>& index_shapes) {
    std::vector<Indices> indices;
    std::vector<IndexedDim> indexed;
    indices.reserve(dims.size());
    for (std::size_t i = 0; i < dims.size(); ++i) {
      indices.push_back(indices_of(index_shapes[i], input.sizes[dims[i]]));
      indexed.push_back({.dim = dims[i], .indices = indices[i].array.upload(device())});
    }
    const int first = dims.back() - dims.front() + 1 == std::ssize(dims) ? dims.front() : 0;
    Sizes sizes = input.sizes;
    for (std::size_t i = dims.size(); i-- > 0;) sizes.erase(sizes.begin() + dims[i]);
    sizes.insert(sizes.begin() + first, shape.begin(), shape.end());
    const auto source_of = [&](Sizes place) {
      const Sizes own(place.begin() + first, place.begin() + first + std::ssize(shape));
      place.erase(place.begin() + first, place.begin() + first + std::ssize(shape));
      for (std::size_t i = 0; i < dims.size(); ++i) {
        place.insert(place.begin() + dims[i],
                     indices[i].positions[number_of(own, index_shapes[i].sizes)]);
      }
      return number_of(place, input.sizes);
    };
    check(input_of(input), {sizes}, source_of,
          [&](const View& from, const View& to, const auto&... rest) {
            if (dims.size() > 1) return index(from, indexed, to, rest...);
            index_select(from, dims[0] - from.rank(), indexed[0].indices, to, rest...);
          });
  }

  void check_select(const Shape& input, int dim, const Sizes& shape) {
    check_index(input, {dim}, shape, {{shape}});
  }

  void check_gather(const Shape& input, int dim, const Shape& index_shape, const Sizes& sizes) {
    Indices indices = indices_of(index_shape, input.sizes[dim]);
    const View view = indices.array.upload(device());
    const auto source_of = [&](Sizes place) {
      place[dim] = indices.positions[number_of(place, index_shape.sizes)];
      return number_of(place, input.sizes);
    };
    check(input_of(input), {sizes}, source_of,
          [&](const View& from, const View& to, const auto&... rest) {
            gather(from, dim, view, to, rest...);
          });
  }

  /// With a `whole` last dimension, if that is not 0.
  void check_take(Shape input, Sizes sizes, std::int64_t whole = 0) {
    const Sizes index_sizes = sizes;
    Indices indices = indices_of({sizes}, Array(DType::uint8, input.sizes).size());
    const View view = indices.array.upload(device());
    if (whole > 0) {
      input.sizes.push_back(whole);
      sizes.push_back(whole);
    }
    const auto source_of = [&](const Sizes& place) {
      const std::int64_t position =
          indices.positions[number_of(std::span(place).first(index_sizes.size()), index_sizes)];
      return whole > 0 ? position * whole + place.back() : position;
    };
    check(input_of(input), {sizes}, source_of,
          [&](const View& from, const View& to, const auto&... rest) {
            take(from, view, to, rest...);
          });
  }

  void check_repeat(const Sizes& input, int dim,
                    const std::function<std::int64_t(std::int64_t)>& count_of) {
    Array counts = array_of(test_.index_dtype, {{input[dim]}}, true);
    for (std::int64_t i = 0; i < counts.size(); ++i) counts.set(i, count_of(i));
    Sizes owners;
    for (std::int64_t i = 0; i < counts.size(); ++i) owners.insert(owners.end(), counts.get(i), i);
    Sizes sizes = input;
    sizes[dim] = std::ssize(owners);
    const View view = counts.upload(device());
    const auto source_of = [&](Sizes place) {
      place[dim] = owners[place[dim]];
      return number_of(place, input);
    };
    check(
        input_of({input}), {sizes}, source_of,
        [&](const View& from, const View& to, const IndexOptions& options, const Context& context) {
          if (options.checks_first) return repeat_interleave(from, dim, view, to, context);
          const auto make_output = [&](std::int64_t total) {
            EXPECT_EQ(total, sizes[dim]);
            return to;
          };
          repeat_interleave(from, dim, view, make_output, context);
        });
  }

  std::function<std::int64_t(std::int64_t)> below(std::uint64_t bound) {
    return [this, bound](std::int64_t) { return static_cast<std::int64_t>(random_() % bound); };
  }

  Case test_;
  std::mt19937_64 random_{1};
  Coverage coverage_;
};

TEST_P(Index, SmallCasesReachEveryVariant) {
  for (const DType dtype :
       {DType::boolean, DType::uint8, DType::float16, DType::float32, DType::int64}) {
    test_.dtype = dtype;
    check_select({{9, 301}}, 0, {5});
    check_select({{9, 48}}, 1, {70});
    check_select({{6, 35}}, 1, {2100});
    check_index({{5, 7, 6}}, {1, 2}, {300}, {{{300}}, {{300}}});
    check_index({{3, 4, 2, 5}}, {0, 1, 3}, {9, 4}, {{{9, 1}}, {{4}}, {{}}});
    check_take({{7, 5}, {1, 7}}, {40});
    check_repeat({2500}, 0, below(5));
    check_repeat({3, 40, 2}, 1, below(5));
  }
  EXPECT_TRUE(coverage_.is_complete());
}

TEST_P(Index, ItemsOfEverySize) {
  for (const DType dtype : {DType::uint8, DType::boolean}) {
    test_.dtype = dtype;
    for (std::int64_t bytes = 1; bytes <= 260; ++bytes) check_select({{13, bytes}}, 0, {29});
  }
  for (const std::int64_t bytes : {511, 513, 4096, 262'143, 262'144})
    check_select({{3, bytes}}, 0, {2});
}

TEST_P(Index, EveryWrapAndTypeOfIndex) {
  for (const IndexWrap wrap : {IndexWrap::none, IndexWrap::negative, IndexWrap::modulo}) {
    for (const DType index_dtype : {DType::int32, DType::int64}) {
      test_ = {.index_dtype = index_dtype, .wrap = wrap};
      for (const std::int64_t bound : {1, 2, 1000}) {
        check_select({{bound, 40}}, 0, {3, 50});
        check_select({{3, bound}}, 1, {1500});
        check_gather({{7, bound}}, 1, {{7, 33}}, {7, 33});
        check_index({{bound, 2, bound}}, {0, 2}, {99}, {{{99}}, {{99}}});
      }
    }
  }
}

TEST_P(Index, LengthsAroundEachThreshold) {
  for (const std::int64_t size : {8, 12, 256, 1024, 2048, 3277, 13'108}) {
    for (const std::int64_t length : {size - 1, size, size + 1}) {
      for (const std::int64_t lines : {1, 4, 5, 17}) {
        check_select({{lines, 90}}, 1, {length});
        check_gather({{length, 6}}, 1, {{length, lines}}, {length, lines});
      }
    }
  }
}

TEST_P(Index, ExpandedAndBroadcastOperands) {
  check_gather({{4, 19, 70}}, 1, {{4, 11, 70}, {11, 1, 0}}, {4, 11, 70});
  check_gather({{1, 19, 70}}, 1, {{4, 11, 1}}, {4, 11, 33});
  check_gather({{5, 9}, {0, 0}}, 0, {{1, 1}}, {3, 9});
  check_select({{5, 9}}, 0, {});
  check_select({{5}}, 0, {});
  check_select({{5, 9}}, 1, {0});
  check_take({{}}, {7});
  check_take({{4, 5}}, {}, 2);
  check_index({Sizes(9, 2)}, {0, 1, 2, 3, 5, 6, 7, 8}, {50}, std::vector<Shape>(8, {{50}}));
  for (const DType dtype : kOneDTypePerWidth) {
    test_.dtype = dtype;
    for (const std::int64_t width : {11, 12, 64, 131}) check_select({{5, width}, {1, 0}}, 0, {9});
  }
}

TEST_P(Index, LargeInputsAreSharedOut) {
  for (const DType dtype : {DType::float16, DType::int64}) {
    test_ = {.dtype = dtype, .threads = 5};
    check_select({{100'000}}, 0, {600'001});
    check_select({{1100, 700}}, 1, {300});
    check_select({{2, 25'000}}, 1, {4000});
    check_index({{3, 50, 60}}, {1, 2}, {90'001}, {{{90'001}}, {{90'001}}});
  }
}

TEST_P(Index, RepeatsOfEveryKindOfCounts) {
  for (const DType dtype : kOneDTypePerWidth) {
    test_ = {.dtype = dtype, .index_dtype = size_of(dtype) == 2 ? DType::int32 : DType::int64};
    for (const std::int64_t size : {0, 1, 1023, 1024, 1025, 5000}) {
      for (const std::uint64_t bound : {1, 2, 18, 70}) check_repeat({size}, 0, below(bound));
    }
    check_repeat({40'000}, 0, [](std::int64_t i) { return i == 31'000 ? 90'001 : 0; });
    check_repeat({40'000}, 0, [](std::int64_t i) { return i % 9001 == 0 ? 3 : 0; });
  }
}

TEST_P(Index, LongRepeatsGoInPieces) {
  test_.dtype = DType::uint8;
  check_repeat({1'100'000}, 0, [](std::int64_t i) { return i % 3; });
  check_repeat({2, 600}, 1, [](std::int64_t i) { return i == 7 ? 1'100'000 : i % 3; });
}

TEST_P(Index, SeededRandomCases) {
  for (int turn = 0; turn < 400; ++turn) {
    test_ = {.dtype = kOneDTypePerWidth.at(random_() % 4),
             .index_dtype = random_() % 2 == 0 ? DType::int32 : DType::int64,
             .wrap = static_cast<IndexWrap>(random_() % 3),
             .threads = static_cast<int>(1 + random_() % 6),
             .has_any_strides = true};
    const Sizes sizes = any_sizes(1, 3000, random_);
    const auto dim = static_cast<int>(random_() % sizes.size());
    const Sizes shape = any_sizes(0, 30, random_);
    const auto broadcast = [&](Sizes own) {
      for (std::int64_t& size : own) size = random_() % 4 == 0 ? 1 : size;
      return Shape{own};
    };
    if (turn % 4 == 0) {
      std::vector<int> dims;
      std::vector<Shape> shapes;
      for (int each = 0; each < std::ssize(sizes); ++each) {
        if (each != dim && random_() % 2 == 0) continue;
        dims.push_back(each);
        shapes.push_back(broadcast(shape));
      }
      check_index({sizes}, dims, shape, shapes);
    } else if (turn % 4 == 1) {
      Sizes output = sizes;
      output[dim] = static_cast<std::int64_t>(1 + random_() % 20);
      check_gather(broadcast(sizes), dim, broadcast(output), output);
    } else if (turn % 4 == 2) {
      check_take({sizes}, any_sizes(0, 5000, random_), static_cast<std::int64_t>(random_() % 3));
    } else {
      check_repeat(sizes, dim, below(1 + random_() % 9));
    }
  }
}

TEST_P(Index, BadArgumentsAreRefusedWithNothingWritten) {
  Array input(DType::float32, {3, 3});
  Array numbers(DType::int64, {3, 3});
  Array output(DType::float32, {3, 3});
  for (std::int64_t i = 0; i < numbers.size(); ++i) numbers.set(i, 1);
  const View from = input.upload(device());
  const View square = numbers.upload(device());
  const View to = output.upload(device());
  const auto row = [&](const View& view, std::int64_t length) {
    return View(view.data(), view.dtype(), {length}, {1}, device());
  };
  EXPECT_TRUE(is_refused([&] { index_select(from, 2, row(square, 3), to); }));
  EXPECT_TRUE(is_refused([&] { index_select(from, 0, row(square, 2), to); }));
  EXPECT_TRUE(is_refused([&] { index_select(from, 0, square, to); }));
  EXPECT_TRUE(is_refused([&] { index_select(to, 0, row(square, 3), to); }));
  EXPECT_TRUE(is_refused([&] { gather(from, 0, from, to); }));
  EXPECT_TRUE(is_refused([&] { gather(from, 0, row(square, 3), to); }));
  EXPECT_TRUE(is_refused([&] { gather(square, 0, square, to); }));
  EXPECT_TRUE(is_refused([&] { take(from, square, row(to, 9)); }));
  EXPECT_TRUE(is_refused([&] { index(from, {}, to); }));
  EXPECT_TRUE(is_refused(
      [&] { index(from, std::array{IndexedDim{1, square}, IndexedDim{0, square}}, to); }));
  EXPECT_TRUE(is_refused([&] { repeat_interleave(from, 0, square, to); }));
  EXPECT_TRUE(is_refused([&] { repeat_interleave(from, 0, row(square, 2), to); }));
  EXPECT_TRUE(output.uploaded_equals(output));
}

TEST_P(Index, SmallBadCountsAreAnErrorWhereTheSumIsWaitedFor) {
  Array input(DType::uint8, {3000});
  for (const std::int64_t bad : {std::int64_t{-1}, std::int64_t{1} << 40, INT64_MIN, INT64_MAX}) {
    Array counts(DType::int64, {3000});
    for (std::int64_t i = 0; i < 3000; ++i) counts.set(i, i == 2000 ? bad : 2);
    const auto make_output = [](std::int64_t) -> View { throw std::logic_error("too late"); };
    EXPECT_TRUE(is_out_of_range([&] {
      repeat_interleave(input.upload(device()), 0, counts.upload(device()), make_output);
    }));
  }
}

TEST(IndexOnTheHost, ABadIndexIsAnErrorOnEveryKernel) {
  Array input(DType::float32, {40, 70});
  Array output(DType::float32, {5000, 70});
  for (const auto& [wrap, bad] : {std::pair<IndexWrap, std::int64_t>{IndexWrap::none, -1},
                                  {IndexWrap::none, 40},
                                  {IndexWrap::none, (std::int64_t{1} << 32) + 3},
                                  {IndexWrap::negative, -41},
                                  {IndexWrap::negative, INT64_MIN}}) {
    Array indices(DType::int64, {5000});
    for (std::int64_t i = 0; i < 5000; ++i) indices.set(i, i == 4990 ? bad : i % 40);
    for (const bool checks_first : {true, false}) {
      const auto run = [&](const Context& context) {
        EXPECT_TRUE(is_out_of_range([&] {
          index_select(input.upload({}), 0, indices.upload({}), output.upload({}),
                       {wrap, checks_first}, context);
        }));
      };
      on_every_kernel({}, 3, run,
                      [&] { EXPECT_TRUE(!checks_first || output.uploaded_equals(output)); });
    }
  }
}

/// The sanitized build is the one that would see a stray access.
TEST(IndexOnTheHost, IndicesAndCountsThatChangeMeanwhileLeadNowhereElse) {
  constexpr std::int64_t kSize = 20'000;
  std::vector<std::int64_t> numbers(kSize, 1);
  const std::vector<float> input(kSize, 7);
  const std::jthread writer = scribble_on(numbers);
  for (int turn = 0; turn < 600; ++turn) {
    std::vector<float> output(kSize);
    const View from(input.data(), {kSize});
    const View indices(numbers.data(), {kSize});
    const View to(output.data(), {kSize});
    const bool was_refused = is_out_of_range([&] {
      if (turn % 2 == 0) return repeat_interleave(from, 0, indices, to, {.threads = 1});
      index_select(from, 0, indices, to, {}, {.threads = 1});
    });
    EXPECT_TRUE(was_refused || output == input);
  }
}

GEMCUT_TEST_ON_EACH_DEVICE(Index);

}  // namespace
}  // namespace gemcut::test
