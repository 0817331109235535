// Results of the sets family. Tests named Small* are the ones for compute-sanitizer.

#include "gemcut/sets.h"

#include <map>

#include "kernels.h"
#include "layouts.h"
#include "values.h"

namespace gemcut::test {
namespace {

using Keys = std::vector<long double>;

constexpr std::array kOneDTypePerWidth{DType::uint8, DType::float16, DType::float32, DType::int64};

struct Input {
  DType dtype = DType::int64;
  Sizes sizes;
  Data data = Data::bell;
  /// If not zero, the elements are this many neighbouring bit patterns instead.
  std::uint64_t span = 0;
  Sizes strides;
};

std::ostream& operator<<(std::ostream& out, const Input& input) {
  return out << "dtype " << static_cast<int>(input.dtype) << ", sizes "
             << testing::PrintToString(input.sizes) << ", strides "
             << testing::PrintToString(input.strides) << ", data " << static_cast<int>(input.data)
             << ", span " << input.span;
}

/// How row-major indices divide into those along one dimension and the rest.
struct Axis {
  std::int64_t length;
  std::int64_t inner = 1;

  Axis(const Sizes& sizes, int dim) : length(sizes[dim]) {
    for (const std::int64_t size : std::span(sizes).subspan(dim + 1)) inner *= size;
  }
  [[nodiscard]] std::int64_t index(std::int64_t rest, std::int64_t place) const {
    return (rest / inner * length + place) * inner + rest % inner;
  }
};

class Sets : public OnEachDevice {
 protected:
  Array make(const Input& input) {
    Array array(input.dtype, input.sizes, input.strides);
    const std::vector<std::uint64_t> values =
        make_values(input.dtype, input.data, array.size(), random_);
    const bool has_span = input.span != 0 && input.dtype != DType::boolean;
    for (std::int64_t i = 0; i < array.size(); ++i)
      array.set(i, has_span ? values[0] + random_() % input.span : values[i]);
    return array;
  }

  Input any_input(std::size_t least_rank, std::int64_t room) {
    Input input{.dtype = kAllDTypes.at(random_() % kAllDTypes.size()),
                .sizes = any_sizes(least_rank, room, random_),
                .data = kAllData.at(random_() % kAllData.size()),
                .span = random_() % 2 == 0 ? 0 : 2ULL << random_() % 22};
    input.strides = any_strides(input.sizes, true, random_);
    return input;
  }

  Array any_output(DType dtype, const Sizes& sizes) {
    return {dtype, sizes, any_strides(sizes, false, random_)};
  }

  template <class Run, class Check>
  void on_all(const Run& run, const Check& check) {
    reached_.merge(on_every_kernel(device(), static_cast<int>(1 + random_() % 5), run, check));
  }

  std::mt19937_64 random_{1};
  Coverage reached_;
};

class Unique : public Sets {
 protected:
  /// Bits of `extras` ask for the inverse, the counts and the first indices.
  void check(const Input& test, std::optional<int> dim, bool is_consecutive, unsigned extras = 7) {
    if (HasFailure()) return;
    SCOPED_TRACE(testing::Message() << test << ", dim " << dim.value_or(-1) << ", consecutive "
                                    << is_consecutive << ", extras " << extras);
    Array input = make(test);
    Sizes sizes = dim ? test.sizes : Sizes{input.size()};
    const Axis axis(sizes, dim.value_or(0));
    const std::vector<Keys> slices = slices_of(input, test.dtype, axis);
    const std::vector<Sizes> groups = group(slices, is_consecutive);
    const std::int64_t total = sizes[dim.value_or(0)] = std::ssize(groups);

    Array values = any_output(test.dtype, sizes);
    std::array numbers{any_output(DType::int64, dim ? Sizes{axis.length} : test.sizes),
                       any_output(DType::int64, {total}), any_output(DType::int64, {total})};
    std::array expected = numbers;
    std::vector<Keys> expected_values;
    for (std::int64_t entry = 0; const Sizes& members : groups) {
      for (const std::int64_t member : members) expected[0].set(member, entry);
      expected[1].set(entry, members.size());
      expected[2].set(entry++, members[0]);
      expected_values.push_back(slices[members[0]]);
    }

    const auto maker = [&](Array& array) {
      return [&](std::int64_t count) {
        if (count != total)
          throw std::length_error("wrong number of entries: " + std::to_string(count));
        return array.upload(device());
      };
    };
    const auto run = [&, view = input.upload(device())](const Context& context) {
      UniqueOutputs outputs{.values = maker(values)};
      if ((extras & 1) != 0) outputs.inverse = numbers[0].upload(device());
      if ((extras & 2) != 0) outputs.counts = maker(numbers[1]);
      if ((extras & 4) != 0) outputs.first_indices = maker(numbers[2]);
      EXPECT_EQ(
          (is_consecutive ? unique_consecutive : unique)(view, outputs, {.dim = dim}, context),
          total);
    };
    on_all(run, [&] {
      Array written = values;
      written.download();
      EXPECT_TRUE(slices_of(written, test.dtype, Axis(sizes, dim.value_or(0))) == expected_values);
      for (int i = 0; i < 3; ++i) {
        EXPECT_TRUE((extras >> i & 1) == 0 || numbers.at(i).uploaded_equals(expected.at(i)))
            << "output " << i;
      }
    });
  }

 private:
  static std::vector<Keys> slices_of(const Array& array, DType dtype, const Axis& axis) {
    std::vector<Keys> slices(axis.length);
    for (std::int64_t i = 0; i < array.size(); ++i) {
      slices[i / axis.inner % axis.length].push_back(sort_key_in(dtype, array.get(i)));
    }
    return slices;
  }

  static std::vector<Sizes> group(const std::vector<Keys>& slices, bool is_consecutive) {
    Sizes order(slices.size());
    std::iota(order.begin(), order.end(), 0);
    if (!is_consecutive)
      std::ranges::stable_sort(order, [&](auto a, auto b) { return slices[a] < slices[b]; });
    std::vector<Sizes> groups;
    for (const std::int64_t index : order) {
      const Keys& slice = slices[index];
      if (groups.empty() || slice != slices[groups.back()[0]] ||
          std::ranges::count(slice, kNanSortKey) > 0) {
        groups.emplace_back();
      }
      groups.back().push_back(index);
    }
    return groups;
  }
};

TEST_P(Unique, SmallCasesReachEveryVariant) {
  for (const DType dtype : kOneDTypePerWidth) {
    for (const bool is_consecutive : {false, true}) {
      check({.dtype = dtype, .sizes = {300}, .span = 100}, {}, is_consecutive);
      check({.dtype = dtype, .sizes = {2, 150}, .span = 3}, 1, is_consecutive);
      check({.dtype = dtype, .sizes = {150, 9}, .data = Data::extremes}, 0, is_consecutive);
    }
  }
  check({.dtype = DType::float32, .sizes = {300}}, {}, false, 2);
  EXPECT_TRUE(reached_.is_complete());
}

TEST_P(Unique, EveryDTypeAndKindOfData) {
  for (const DType dtype : kAllDTypes) {
    for (const Data data : kAllData) {
      check({.dtype = dtype, .sizes = {1000}, .data = data}, {}, false, random_() % 8);
      check({.dtype = dtype, .sizes = {200}, .data = data}, {}, true);
      check({.dtype = dtype, .sizes = {100, 2}, .data = data}, 0, false);
    }
  }
}

TEST_P(Unique, CountsAroundACellAndSpansAroundEachBitmap) {
  for (const std::int64_t count : {0, 1, 2, 63, 64, 65, 128, 129, 2048, 2049}) {
    for (const bool is_consecutive : {false, true})
      check({.sizes = {count}, .span = 3}, {}, is_consecutive);
  }
  for (const std::uint64_t span :
       {1, 64, 65, 4097, 1 << 20, 1'100'000, 2'300'000, 4'190'000, 4'300'000}) {
    check({.dtype = span % 2 == 0 ? DType::int64 : DType::uint32, .sizes = {70'000}, .span = span},
          {}, false);
  }
}

TEST_P(Unique, LabelsAroundWhatOneReadCanNote) {
  for (const std::int64_t count : {32'767, 32'768, 70'000}) {
    for (const std::uint64_t span : {4095, 4096, 4097})
      check({.dtype = DType::int32, .sizes = {count}, .span = span}, {}, false, 0);
  }
  for (const Data data : {Data::ascending, Data::mostly_lowest})
    check({.dtype = DType::int16, .sizes = {100'000}, .data = data}, {}, false, 2);
}

TEST_P(Unique, FloatsWithNoPositions) {
  for (const Data data : kAllData)
    check({.dtype = DType::float32, .sizes = {9000}, .data = data}, {}, false, 2);
}

TEST_P(Unique, LongInputsAreSharedOut) {
  check({.sizes = {1'100'000}, .data = Data::mostly_lowest}, {}, true);
  check({.dtype = DType::float32, .sizes = {140'000}, .data = Data::half_zero}, {}, false);
  check({.dtype = DType::int16, .sizes = {50'000, 3}, .span = 30}, 0, false);
  check({.dtype = DType::float64, .sizes = {20'000, 7}, .data = Data::few_values}, 0, false);
}

TEST_P(Unique, SlicesAroundAWholeWord) {
  for (const std::int64_t length : {32, 33, 64, 65})
    check({.dtype = DType::int8, .sizes = {90, length}, .span = 2}, 0, false);
  for (const std::int64_t length : {4, 5, 8, 9}) {
    check({.dtype = DType::uint8, .sizes = {length, 900}, .data = Data::extremes}, 1, false);
  }
}

TEST_P(Unique, SeededRandomCases) {
  for (int turn = 0; turn < 250; ++turn) {
    const Input input = any_input(0, 5000);
    std::optional<int> dim;
    if (!input.sizes.empty() && turn % 2 == 0) dim = random_() % input.sizes.size();
    check(input, dim, turn % 3 == 0, random_() % 8);
  }
}

TEST_P(Unique, BadArgumentsAreRefusedWithNothingWritten) {
  Array input = make({.sizes = {4, 2}, .span = 1});
  Array values(DType::int64, {1});
  Array inverse(DType::int64, {4, 2});
  const View view = input.upload(device());
  const UniqueOutputs::Maker one = [own = values.upload(device())](std::int64_t /*count*/) {
    return own;
  };
  const View whole = inverse.upload(device());
  EXPECT_TRUE(is_refused([&] { unique(view, {}); }));
  EXPECT_TRUE(is_refused([&] { unique(view, {.values = one}, {.dim = 2}); }));
  EXPECT_TRUE(is_refused([&] { unique(view, {.values = one}, {.dim = 0}); }));
  EXPECT_TRUE(is_refused([&] { unique(view, {.values = one, .inverse = view}); }));
  EXPECT_TRUE(is_refused([&] { unique(view, {.values = one, .counts = one, .inverse = whole}); }));
  EXPECT_TRUE(is_refused([&] {
    unique(View(view.data(), DType::int64, {4, 0}, {1, 1}, device()), {.values = one}, {.dim = 0});
  }));
  EXPECT_TRUE(values.uploaded_equals(values));
  EXPECT_TRUE(inverse.uploaded_equals(inverse));
}

class Mode : public Sets {
 protected:
  void check(const Input& test, int dim) {
    if (HasFailure()) return;
    SCOPED_TRACE(testing::Message() << test << ", dim " << dim);
    Array input = make(test);
    const Axis axis(test.sizes, dim);
    Sizes sizes = test.sizes;
    sizes[dim] = 1;
    std::array outputs{any_output(test.dtype, sizes), any_output(DType::int64, sizes)};
    std::array expected = outputs;
    for (std::int64_t row = 0; row < outputs[0].size(); ++row) {
      std::map<long double, Sizes> places;
      for (std::int64_t i = 0; i < axis.length; ++i) {
        const long double key = sort_key_in(test.dtype, input.get(axis.index(row, i)));
        if (key != kNanSortKey || !places.contains(key)) places[key].push_back(i);
      }
      const std::int64_t place = std::ranges::max_element(places, {}, [](const auto& each) {
                                   return each.second.size();
                                 })->second[0];
      expected[0].set(row, input.get(axis.index(row, place)));
      expected[1].set(row, place);
    }
    const auto run = [&, view = input.upload(device())](const Context& context) {
      mode(view, outputs[0].upload(device()), outputs[1].upload(device()), {.dim = dim}, context);
    };
    on_all(run, [&] {
      EXPECT_TRUE(outputs[0].uploaded_equals(expected[0]));
      EXPECT_TRUE(outputs[1].uploaded_equals(expected[1]));
    });
  }
};

TEST_P(Mode, SmallCasesReachEveryVariant) {
  for (const DType dtype : kOneDTypePerWidth) {
    check({.dtype = dtype, .sizes = {21, 40}, .span = 9}, 1);
    check({.dtype = dtype, .sizes = {3, 1, 100}, .span = 9}, 1);
    check({.dtype = dtype, .sizes = {5, 70}, .span = 3}, 0);
    check({.dtype = dtype, .sizes = {600, 3}, .data = Data::extremes}, 0);
  }
  EXPECT_TRUE(reached_.is_complete());
}

TEST_P(Mode, EveryDTypeAndKindOfData) {
  for (const DType dtype : kAllDTypes) {
    for (const Data data : kAllData) {
      for (const int dim : {0, 1}) check({.dtype = dtype, .sizes = {12, 50}, .data = data}, dim);
    }
  }
}

TEST_P(Mode, LengthsAroundEachThreshold) {
  for (const std::int64_t size : {1, 8, 40, 64, 256, 1024, 2048, 8192, 16'384, 70'000}) {
    for (const std::int64_t length : {size, size + 1}) {
      check({.sizes = {2, length},
             .span = static_cast<std::uint64_t>(length % 2 == 0 ? length : 4 * length)},
            1);
    }
  }
}

TEST_P(Mode, SeededRandomCases) {
  for (int turn = 0; turn < 200; ++turn) {
    const Input input = any_input(1, 20'000);
    check(input, static_cast<int>(random_() % input.sizes.size()));
  }
}

TEST_P(Mode, BadArgumentsAreRefused) {
  const auto finds = [&](const Sizes& sizes, const Sizes& reduced, DType index_dtype) {
    return is_refused([&] {
      mode(Array(DType::int8, sizes).upload(device()), Array(DType::int8, reduced).upload(device()),
           Array(index_dtype, reduced).upload(device()));
    });
  };
  EXPECT_TRUE(finds({2, 0}, {2, 1}, DType::int64));
  EXPECT_TRUE(finds({2, 3}, {2}, DType::int64));
  EXPECT_TRUE(finds({2, 3}, {2, 1}, DType::int32));
}

class Search : public Sets {
 protected:
  enum class Order : std::uint8_t { ascending, by_sorter, none };

  void check(const Input& test, std::int64_t length, bool is_batched, Order order) {
    if (HasFailure()) return;
    SCOPED_TRACE(testing::Message() << test << ", length " << length << ", batched " << is_batched
                                    << ", order " << static_cast<int>(order));
    Array values = make(test);
    Sizes sizes = is_batched ? test.sizes : Sizes{0};
    sizes.back() = length;
    Array boundaries =
        make({test.dtype, sizes, test.data, test.span, any_strides(sizes, false, random_)});
    for (std::int64_t i = 0; i < boundaries.size(); i += 2) {
      boundaries.set(i, values.get(static_cast<std::int64_t>(random_() % values.size())));
    }
    Array sorter = any_output(DType::int64, sizes);
    const Keys keys = arrange(boundaries, test.dtype, length, order, sorter);
    SearchOptions options;
    if (order == Order::by_sorter) options.sorter = sorter.upload(device());

    for (const bool right : {false, true}) {
      options.right = right;
      Array output = any_output(random_() % 2 == 0 ? DType::int64 : DType::int32, test.sizes);
      Array expected = output;
      for (std::int64_t i = 0; i < values.size(); ++i) {
        const long double key = sort_key_in(test.dtype, values.get(i));
        const auto row =
            std::span(keys).subspan(is_batched ? i / test.sizes.back() * length : 0, length);
        expected.set(i, key == kNanSortKey ? length : bisect(row, key, right));
      }
      const auto run = [&, among = boundaries.upload(device()),
                        of = values.upload(device())](const Context& context) {
        searchsorted(among, of, output.upload(device()), options, context);
      };
      on_all(run, [&] { EXPECT_TRUE(output.uploaded_equals(expected)) << right; });
    }
  }

 private:
  /// Returns the keys as the search is to see them.
  static Keys arrange(Array& boundaries, DType dtype, std::int64_t length, Order order,
                      Array& sorter) {
    Keys keys;
    for (std::int64_t first = 0; first < boundaries.size(); first += length) {
      std::vector<std::tuple<long double, std::uint64_t, std::int64_t>> row(length);
      for (std::int64_t i = 0; i < length; ++i) {
        row[i] = {sort_key_in(dtype, boundaries.get(first + i)), boundaries.get(first + i), i};
      }
      std::ranges::sort(row);
      // A single swap is the hardest disorder to notice.
      if (order == Order::none) std::swap(row[(first + length * 2 / 3) % length], row[length / 3]);
      for (std::int64_t place = first; const auto& [key, bits, index] : row) {
        if (order != Order::by_sorter) boundaries.set(place, bits);
        sorter.set(place++, index);
        keys.push_back(key);
      }
    }
    return keys;
  }

  static std::size_t bisect(std::span<const long double> row, long double key, bool right) {
    std::size_t low = 0;
    for (std::size_t high = row.size(); low < high;) {
      const std::size_t middle = (low + high) / 2;
      if (right ? row[middle] <= key : row[middle] < key) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low;
  }
};

TEST_P(Search, SmallCasesReachEveryVariant) {
  for (const DType dtype : kOneDTypePerWidth) {
    check({.dtype = dtype, .sizes = {700}, .data = Data::random_bits}, 300, false,
          Order::ascending);
    check({.dtype = dtype, .sizes = {3, 70}, .data = Data::extremes}, 30, true, Order::by_sorter);
    check({.dtype = dtype, .sizes = {70}}, 30, false, Order::none);
  }
  EXPECT_TRUE(reached_.is_complete());
}

TEST_P(Search, EveryDTypeAndKindOfData) {
  for (const DType dtype : kAllDTypes) {
    for (const Data data : kAllData)
      check({.dtype = dtype, .sizes = {150}, .data = data}, 100, false, Order::ascending);
  }
}

TEST_P(Search, LengthsAroundEachLevel) {
  Sizes lengths{288, 289, 290, 728, 729, 4912, 4913, 25'000, 26'000, 50'000, 52'000, 260'000};
  for (std::int64_t length = 0; length <= 82; ++length) lengths.push_back(length);
  for (const std::int64_t length : lengths) {
    for (const DType dtype : {DType::float32, DType::int64}) {
      check({.dtype = dtype, .sizes = {length < 1000 ? 200 : 9000}}, length, false,
            Order::ascending);
    }
  }
}

TEST_P(Search, ManyValuesAmongFewBoundaries) {
  check({.dtype = DType::uint8, .sizes = {600'001}}, 7, false, Order::none);
  check({.dtype = DType::float32, .sizes = {120'001, 5}}, 2, true, Order::ascending);
}

TEST_P(Search, SeededRandomCases) {
  for (int turn = 0; turn < 200; ++turn) {
    const bool is_batched = turn % 2 == 0;
    check(any_input(is_batched ? 1 : 0, is_batched ? 1000 : 10'000),
          any_sizes(1, is_batched ? 60 : 5000, random_)[0], is_batched,
          static_cast<Order>(turn % 3));
  }
}

TEST_P(Search, SmallBadArgumentsAreRefusedWithNothingWritten) {
  Array values(DType::int64, {2, 3});
  Array output(DType::int64, {2, 3});
  const View of = values.upload(device());
  const View to = output.upload(device());
  const auto among = [&](DType dtype, const Sizes& sizes) {
    return is_refused([&] { searchsorted(Array(dtype, sizes).upload(device()), of, to); });
  };
  EXPECT_TRUE(among(DType::int32, {4}));
  EXPECT_TRUE(among(DType::int64, {}));
  EXPECT_TRUE(among(DType::int64, {3, 4}));
  EXPECT_TRUE(among(DType::int64, {2, 3, 4}));
  EXPECT_TRUE(is_refused([&] { searchsorted(of, of, of); }));
  EXPECT_TRUE(output.uploaded_equals(output));
  // The pattern that arrays start with is far out of range.
  const auto with_bad_sorter = [&] { searchsorted(of, of, to, {.sorter = of}); };
  EXPECT_EQ(static_cast<bool>(is_refused(with_bad_sorter)), device().kind == Device::Kind::cpu);
}

GEMCUT_TEST_ON_EACH_DEVICE(Unique);
GEMCUT_TEST_ON_EACH_DEVICE(Mode);
GEMCUT_TEST_ON_EACH_DEVICE(Search);

}  // namespace
}  // namespace gemcut::test
