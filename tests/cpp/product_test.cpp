// Results of the product family. Tests named Small* are the ones for compute-sanitizer.

#include "gemcut/product.h"

#include "rounded.h"

namespace gemcut::test {
namespace {

struct Extents {
  std::int64_t batch;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t depth;

  /// Of the second matrix. Its columns are contiguous if it `is_turned`.
  [[nodiscard]] Shape second(bool is_turned) const {
    return {{batch, depth, columns}, is_turned ? Sizes{depth * columns, 1, depth} : Sizes()};
  }
};

class Product : public WithNumbers {
 protected:
  void check_matmul(DType dtype, Extents extents, bool is_turned) {
    const auto [batch, rows, columns, depth] = extents;
    SCOPED_TRACE(testing::Message() << "depth " << depth << ", turned " << is_turned);
    const Numbers first = numbers_of(dtype, {{batch, rows, depth}});
    const Numbers second = numbers_of(dtype, extents.second(is_turned));
    const Numbers addend = numbers_of(dtype, {{batch, rows, columns}});
    ProductOptions options{.scale = up_to(3) == 1 ? 0.3F : 1, .addend_scale = -2};
    if (up_to(2) == 1) options.addend = addend.view;
    std::vector<Expected> expected;
    for (std::int64_t i = 0; i < batch * rows * columns; ++i) {
      Total total;
      for (std::int64_t k = 0; k < depth; ++k)
        total.add(options.scale * first.values[i / columns * depth + k] *
                  second.values[(i / columns / rows * depth + k) * columns + i % columns]);
      if (options.addend) total.add(options.addend_scale * addend.values[i]);
      expected.push_back({total.value(), total.magnitudes()});
    }
    check_close(dtype, {batch, rows, columns}, false, expected,
                [&](const View& output, const Context& context) {
                  matmul(first.view, second.view, output, options, context);
                });
  }

  void check_integers(Extents extents, bool is_turned, Data data) {
    const auto [batch, rows, columns, depth] = extents;
    Array first = values_of(DType::int8, {{batch, rows, depth}}, data);
    Array second = values_of(DType::int8, extents.second(is_turned), data);
    const auto bits_at = [&](const Sizes& at) {
      std::int64_t sum = 0;
      for (std::int64_t k = 0; k < depth; ++k) {
        sum += static_cast<std::int8_t>(first.get((at[0] * rows + at[1]) * depth + k)) *
               static_cast<std::int8_t>(second.get((at[0] * depth + k) * columns + at[2]));
      }
      return static_cast<std::uint64_t>(sum);
    };
    const View a = first.upload(device());
    const View b = second.upload(device());
    check(DType::int32, {{batch, rows, columns}}, bits_at,
          [&](const View& output, const Context& context) { matmul(a, b, output, {}, context); });
  }

  void check_distances(DType dtype, Extents extents, Metric metric) {
    const auto [batch, rows, columns, depth] = extents;
    const Numbers first = numbers_of(dtype, {{batch, rows, depth}});
    const Numbers second = numbers_of(dtype, {{batch, columns, depth}});
    std::vector<Expected> expected;
    for (std::int64_t i = 0; i < batch * rows * columns; ++i) {
      double sum = 0;
      for (std::int64_t k = 0; k < depth; ++k) {
        const double gap =
            std::abs(first.values[i / columns * depth + k] -
                     second.values[(i / columns / rows * columns + i % columns) * depth + k]);
        const double term = metric == Metric::euclidean ? gap * gap : gap;
        sum = metric == Metric::chebyshev ? std::max(sum, gap) : sum + term;
      }
      if (metric == Metric::euclidean) sum = std::sqrt(sum);
      expected.push_back({sum, sum});
    }
    check_close(dtype, {batch, rows, columns}, false, expected,
                [&](const View& output, const Context& context) {
                  distances(first.view, second.view, metric, output, context);
                });
  }

  /// The extents' batch counts the groups, their rows the queries, and their columns the keys.
  void check_attention(DType dtype, Extents extents, std::int64_t group_size,
                       std::int64_t value_size) {
    const auto [groups, count, key_count, size] = extents;
    const std::int64_t batch = up_to(2);
    const std::int64_t heads = groups * group_size;
    const Numbers queries = numbers_of(dtype, {{batch, heads, count, size}});
    const Numbers keys = numbers_of(dtype, {{batch, groups, key_count, size}});
    const Numbers values = numbers_of(dtype, {{batch, groups, key_count, value_size}});
    AttentionOptions options{.is_causal = up_to(3) == 1, .is_invariant = up_to(4) == 1};
    const DType mask_dtype = any_of(std::array{DType::boolean, DType::float32, dtype});
    Array mask = array_of(mask_dtype, {{batch, heads, count, key_count}}, true);
    for (std::int64_t i = 0; i < mask.size(); ++i) {
      const bool is_seen = up_to(3) > 1 && i / key_count != 1;
      const double added = is_seen ? static_cast<double>(up_to(3)) : -HUGE_VAL;
      mask.set(i, mask_dtype == DType::boolean ? static_cast<std::uint64_t>(is_seen)
                                               : bits_for(mask_dtype, added));
    }
    if (up_to(2) == 1) options.mask = mask.upload(device());
    SCOPED_TRACE(testing::Message()
                 << key_count << " keys of " << size << ", causal " << options.is_causal
                 << ", masked " << options.mask.has_value());
    std::vector<Expected> expected;
    const double terms = attention_terms(dtype);
    for (std::int64_t row = 0; row < batch * heads * count; ++row) {
      const std::int64_t first_key = row / count / group_size * key_count;
      std::vector<double> mix(value_size);
      double sum = 0;
      for (std::int64_t key = 0; key < key_count && (!options.is_causal || key <= row % count);
           ++key) {
        const double* const query = &queries.values[row * size];
        double weight = std::exp(
            std::inner_product(query, query + size, &keys.values[(first_key + key) * size], 0.0) /
            std::sqrt(size));
        const auto own =
            static_cast<double>(number_in(mask_dtype, mask.get(row * key_count + key)));
        if (options.mask) weight *= mask_dtype == DType::boolean ? own : std::exp(own);
        sum += weight;
        for (std::int64_t i = 0; i < value_size; ++i)
          mix[i] += weight * values.values[(first_key + key) * value_size + i];
      }
      for (const double each : mix) expected.push_back({sum > 0 ? each / sum : 0, terms});
    }
    check_close(dtype, {batch, heads, count, value_size}, false, expected,
                [&](const View& output, const Context& context) {
                  attend(queries.view, keys.view, values.view, output, options, context);
                });
  }

  void check_convolution(DType dtype, const Sizes& sizes, std::int64_t taps) {
    ConvolutionOptions options{
        .stride = up_to(up_to(3)), .padding = up_to(taps + 2) - 1, .dilation = up_to(up_to(3))};
    const Numbers input = numbers_of(dtype, {sizes});
    const Numbers filters = numbers_of(dtype, {{sizes[1], taps}});
    const Numbers bias = numbers_of(dtype, {{sizes[1]}});
    if (up_to(2) == 1) options.bias = bias.view;
    const std::int64_t length = sizes[2] / options.stride + up_to(4);
    std::vector<Expected> expected;
    for (std::int64_t i = 0; i < sizes[0] * sizes[1] * length; ++i) {
      const std::int64_t channel = i / length % sizes[1];
      Total total;
      if (options.bias) total.add(bias.values[channel]);
      for (std::int64_t tap = 0; tap < taps; ++tap) {
        const std::int64_t at =
            i % length * options.stride - options.padding + tap * options.dilation;
        if (at >= 0 && at < sizes[2])
          total.add(input.values[i / length * sizes[2] + at] *
                    filters.values[channel * taps + tap]);
      }
      expected.push_back({total.value(), total.magnitudes()});
    }
    check_close(dtype, {sizes[0], sizes[1], length}, false, expected,
                [&](const View& output, const Context& context) {
                  convolve_channels(input.view, filters.view, output, options, context);
                });
  }
};

TEST_P(Product, SmallCasesReachEveryVariant) {
  for (const DType dtype : kNarrowFloats) {
    check_matmul(dtype, {1, 9, 21, 96}, true);
    check_matmul(dtype, {2, 1, 70, 45}, false);
    check_matmul(dtype, {37, 3, 2, 3}, false);
    check_distances(dtype, {2, 7, 67, 19}, static_cast<Metric>(up_to(3) - 1));
    check_attention(dtype, {2, 5, 37, 24}, 3, 20);
    check_attention(dtype, {1, 3, 21, 24}, 3, 40);
    check_convolution(dtype, {2, 5, 70}, 4);
  }
  check_integers({1, 5, 9, 70}, true, Data::random_bits);
  EXPECT_TRUE(coverage_.is_complete());
}

TEST_P(Product, SizesAroundEachTile) {
  for (const bool is_turned : {false, true}) {
    for (std::int64_t rows = 1; rows <= 13; ++rows)
      check_matmul(any_of(kNarrowFloats), {1, rows, 15 + rows, 64}, is_turned);
    for (const std::int64_t size : {32, 256, 1024}) {
      for (const std::int64_t own : {size - 1, size, size + 1}) {
        check_matmul(any_of(kNarrowFloats), {1, up_to(8), up_to(6), own}, is_turned);
        check_matmul(any_of(kNarrowFloats), {1, up_to(8), own, up_to(6)}, is_turned);
      }
    }
  }
}

TEST_P(Product, HeadsOfWholePacksAroundEachThreshold) {
  for (const DType dtype : {DType::float16, DType::bfloat16}) {
    for (const std::int64_t size : {8, 64, 72, 128, 136, 256})
      check_attention(dtype, {up_to(2), up_to(5), up_to(150), size}, up_to(4), 8 * up_to(size / 8));
    for (const std::int64_t keys : {1, 15, 16, 17, 128, 129, 256, 257, 700})
      check_attention(dtype, {1, up_to(3), keys, 16}, up_to(9), 16);
  }
}

TEST_P(Product, ExtremeBytesDoNotSaturate) {
  for (const bool is_turned : {false, true})
    check_integers({1, 4, 7, 1100}, is_turned, Data::extremes);
}

TEST_P(Product, LargeInputsAreSharedOut) {
  threads_ = 5;
  check_matmul(DType::bfloat16, {1, 200, 270, 70}, true);
  check_matmul(DType::float32, {1, 2, 40, 9000}, true);
  check_matmul(DType::float16, {3001, 3, 3, 3}, false);
  check_attention(DType::bfloat16, {1, 1, 3000, 64}, 4, 64);
  check_attention(DType::float32, {1, 110, 300, 16}, 2, 16);
  check_convolution(DType::bfloat16, {2, 3, 9000}, 5);
}

TEST_P(Product, SeededRandomCases) {
  has_any_strides_ = true;
  for (int turn = 0; turn < 200; ++turn) {
    threads_ = static_cast<int>(up_to(6));
    const DType dtype = any_of(kNarrowFloats);
    const Extents extents{up_to(3), up_to(up_to(20)), up_to(up_to(100)), up_to(up_to(200))};
    if (turn % 5 == 0) check_matmul(dtype, extents, turn % 2 == 0);
    if (turn % 5 == 1) check_integers(extents, turn % 2 == 0, Data::random_bits);
    if (turn % 5 == 2) check_distances(dtype, extents, static_cast<Metric>(turn % 3));
    if (turn % 5 == 3) check_attention(dtype, extents, up_to(3), up_to(40));
    if (turn % 5 == 4)
      check_convolution(dtype, {extents.batch, extents.rows, extents.depth}, up_to(7));
  }
}

TEST_P(Product, AnInvariantRowIgnoresItsCompanions) {
  if (device().kind != Device::Kind::cpu) GTEST_SKIP() << "only the CPU promises it";
  for (const Extents extents : {Extents{1, 70, 21, 1100}, {1, 70, 2, 300}, {9, 5, 3, 3}}) {
    for (const bool is_turned : {false, true}) {
      const Numbers first =
          numbers_of(DType::float32, {{extents.batch, extents.rows, extents.depth}});
      const Numbers second = numbers_of(DType::float32, extents.second(is_turned));
      const auto of = [&](const View& a, const View& b) {
        return bits_from(DType::float32, {a.sizes()[0], a.sizes()[1], extents.columns},
                         [&](const View& output) { matmul(a, b, output, {.is_invariant = true}); });
      };
      const auto alone =
          of(part_of(part_of(first.view, 0, 0, 1), 1, 4, 1), part_of(second.view, 0, 0, 1));
      EXPECT_TRUE(
          std::ranges::equal(alone, std::span<const std::uint64_t>(of(first.view, second.view))
                                        .subspan(4 * extents.columns, extents.columns)));
    }
  }
}

TEST_P(Product, BadArgumentsAreRefusedWithNothingWritten) {
  const Numbers input = numbers_of(DType::float32, {{1, 3, 3}});
  const View& from = input.view;
  Array output(DType::float32, {1, 3, 3});
  const View to = output.upload(device());
  EXPECT_TRUE(is_refused([&] { matmul(from, part_of(from, 1, 0, 2), to); }));
  EXPECT_TRUE(is_refused([&] { matmul(from, to, to); }));
  EXPECT_TRUE(is_refused([&] { matmul(from, from, to, {.addend = part_of(from, 1, 0, 1)}); }));
  EXPECT_TRUE(is_refused([&] { distances(from, part_of(from, 2, 0, 2), Metric::manhattan, to); }));
  EXPECT_TRUE(is_refused([&] { attend(from, from, from, to); }));
  const View filters(from.data(), DType::float32, {3, 3}, {3, 1}, device());
  EXPECT_TRUE(is_refused([&] { convolve_channels(from, filters, to, {.stride = 0}); }));
  EXPECT_TRUE(is_refused([&] { convolve_channels(from, filters, to, {.dilation = 1 << 15}); }));
  EXPECT_TRUE(output.uploaded_equals(output));
}

GEMCUT_TEST_ON_EACH_DEVICE(Product);

}  // namespace
}  // namespace gemcut::test
