// Results of the fused family.

#include "gemcut/fused.h"

#include <numbers>

#include "rounded.h"

namespace gemcut::test {
namespace {

constexpr std::array kActivations{Activation::none, Activation::silu, Activation::gelu,
                                  Activation::gelu_tanh};

double activated(Activation activation, double x) {
  if (activation == Activation::silu) return x / (1 + std::exp(-x));
  if (activation == Activation::gelu) return x * std::erfc(-x / std::numbers::sqrt2) / 2;
  if (activation == Activation::none) return x;
  return x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))) / 2;
}

/// A linear layer's weights, or those of several experts.
struct Linear {
  Numbers matrix;
  Numbers bias;
  std::optional<Numbers> scales;

  [[nodiscard]] Weights weights() const {
    return {matrix.view, bias.view, scales ? std::optional(scales->view) : std::nullopt};
  }

  /// The input's rounding to integers counts among the terms.
  [[nodiscard]] Expected times(std::span<const double> row, std::size_t output) const {
    const double scale = scales ? scales->values[output] : 1;
    double greatest = 0;
    for (const double each : row) greatest = std::max(greatest, std::abs(each));
    Total total;
    total.add(bias.values[output]);
    double rounding = 0;
    for (std::size_t i = 0; i < row.size(); ++i) {
      const double weight = matrix.values[output * row.size() + i] * scale;
      total.add(row[i] * weight);
      rounding += scales ? std::pow(weight * greatest * 0x1p-13 / (8 * FLT_EPSILON), 2) : 0;
    }
    return {total.value(), total.magnitudes() + std::sqrt(rounding)};
  }
};

Expected gated(Activation activation, Expected gate, Expected up) {
  return {activated(activation, gate.value) * up.value,
          2 * (gate.terms * std::abs(up.value) + std::abs(gate.value) * up.terms)};
}

class Fused : public WithNumbers {
 protected:
  /// The same numbers on the device.
  static Numbers filled(DType dtype, const Sizes& sizes, const std::vector<double>& values) {
    Array array(dtype, sizes);
    for (std::int64_t i = 0; i < array.size(); ++i) array.set(i, converted_to(dtype, values[i]));
    const View view = array.upload(device());
    return {std::move(array), values, view};
  }

  Linear linear_of(DType dtype, const Sizes& sizes, bool has_bytes) {
    const Sizes outputs(sizes.begin(), sizes.end() - 1);
    const double spread = 1 / std::sqrt(sizes.back());
    if (!has_bytes) return {numbers_of(dtype, {sizes}, 0, spread), numbers_of(dtype, {outputs})};
    Array bytes = values_of(DType::int8, {sizes}, Data::random_bits);
    std::vector<double> values(bytes.size());
    for (std::int64_t i = 0; i < bytes.size(); ++i)
      values[i] = static_cast<std::int8_t>(bytes.get(i));
    const View view = bytes.upload(device());
    return {{std::move(bytes), std::move(values), view},
            numbers_of(dtype, {outputs}),
            numbers_of(DType::float32, {outputs}, 0, spread / 64)};
  }

  void check_norm(DType dtype, std::int64_t rows, std::int64_t width) {
    const Numbers input = numbers_of(dtype, {{rows, width}}, up_to(2) == 1 ? 30 : 0);
    const Numbers residual = numbers_of(dtype, {{rows, width}});
    const Numbers weight = numbers_of(any_of(kNarrowFloats), {{width}});
    const Numbers bias = numbers_of(any_of(kNarrowFloats), {{width}});
    const Norm norm{up_to(2) == 1, 0.25F, weight.view, bias.view, static_cast<float>(up_to(2) - 1)};
    std::vector<Expected> sums(rows * width);
    std::vector<Expected> expected;
    for (std::int64_t i = 0; i < rows * width; ++i)
      sums[i] = {input.values[i] + residual.values[i]};
    for (std::int64_t row = 0; row < rows; ++row) {
      const auto own = std::span(sums).subspan(row * width, width);
      const auto count = static_cast<double>(width);
      const double mean =
          norm.centers ? total_of(own, [](auto x) { return x.value; }).value() / count : 0;
      const double squares =
          total_of(own, [=](auto x) { return std::pow(x.value - mean, 2); }).value();
      for (std::int64_t i = 0; i < width; ++i) {
        const double scale =
            (weight.values[i] + norm.weight_offset) / std::sqrt(squares / count + 0.25);
        expected.push_back({(own[i].value - mean) * scale + bias.values[i],
                            (std::abs(own[i].value) + std::abs(mean) + 1) * std::abs(scale)});
      }
    }
    check_close(dtype, {rows, width}, false, expected,
                [&](const View& output, const Context& context) {
                  add_and_norm(input.view, norm, output, {.residual = residual.view}, context);
                });
    Array normed(dtype, {rows, width});
    check_close(dtype, {rows, width}, false, sums, [&](const View& output, const Context& context) {
      add_and_norm(input.view, norm, normed.upload(device()), {residual.view, output}, context);
    });
  }

  void check_rotation(DType dtype, std::int64_t rows, std::int64_t width, RotaryPairs pairs) {
    const std::int64_t half = up_to(width / 2);
    const Numbers input = numbers_of(dtype, {{2, rows, width}});
    const Numbers cosines = numbers_of(any_of(kNarrowFloats), {{2, rows, 2 * half}});
    const Numbers sines = numbers_of(dtype, {{2, rows, 2 * half}});
    std::vector<Expected> expected;
    for (std::int64_t i = 0; i < 2 * rows * width; ++i) {
      const std::int64_t place = i % width;
      expected.push_back({input.values[i]});
      if (place >= 2 * half) continue;
      const std::int64_t gap = pairs == RotaryPairs::halves ? half : 1;
      const double partner = place / gap % 2 == 0 ? -input.values[i + gap] : input.values[i - gap];
      const std::int64_t angle = i / width * 2 * half + place;
      Total total;
      total.add(input.values[i] * cosines.values[angle]);
      total.add(partner * sines.values[angle]);
      expected.back() = {total.value(), total.magnitudes()};
    }
    check_close(dtype, {2, rows, width}, false, expected,
                [&](const View& output, const Context& context) {
                  rotate(input.view, cosines.view, sines.view, pairs, output, context);
                });
  }

  void check_gate(DType dtype, std::int64_t rows, std::int64_t width, Activation activation) {
    const Numbers gates = numbers_of(dtype, {{rows, width}}, 0, 3);
    const Numbers values = numbers_of(dtype, {{rows, width}});
    std::vector<Expected> expected(rows * width);
    std::ranges::transform(gates.values, values.values, expected.begin(), [=](double x, double y) {
      return Expected{activated(activation, x) * y, std::abs(x * y) / 4};
    });
    check_close(dtype, {rows, width}, false, expected,
                [&](const View& output, const Context& context) {
                  activate_and_multiply(gates.view, values.view, activation, output, context);
                });
  }

  /// The second of two projections is the one that is checked.
  void check_projection(DType dtype, std::int64_t rows, std::int64_t columns, std::int64_t depth,
                        bool has_bytes) {
    SCOPED_TRACE(testing::Message() << "depth " << depth << ", bytes " << has_bytes);
    const Numbers input = numbers_of(dtype, {{rows, depth}});
    const Numbers addend = numbers_of(dtype, {{rows, columns}});
    const Linear gate = linear_of(dtype, {columns, depth}, has_bytes);
    const Linear up = linear_of(dtype, {columns, depth}, has_bytes);
    const Activation activation = any_of(kActivations);
    const ProjectOptions options{.is_invariant = up_to(3) == 1};
    std::vector<Expected> expected;
    for (std::int64_t i = 0; i < rows * columns; ++i) {
      const auto row = std::span(input.values).subspan(i / columns * depth, depth);
      const Expected own =
          gated(activation, gate.times(row, i % columns), up.times(row, i % columns));
      expected.push_back(
          {own.value / 2 + addend.values[i], own.terms + std::abs(addend.values[i])});
    }
    Array other(DType::float32, {rows, columns});
    check_close(
        dtype, {rows, columns}, false, expected, [&](const View& output, const Context& context) {
          const std::array both{
              Projection{up.weights(), other.upload(device())},
              Projection{gate.weights(), output, activation, up.weights(), 0.5F, addend.view}};
          project(input.view, both, options, context);
        });
  }

  void check_experts(DType dtype, std::int64_t tokens, std::int64_t width, std::int64_t inner,
                     bool has_bytes) {
    // The values between the products have the input's dtype, so their rounding counts as terms.
    const double rounding = dtype == DType::float32
                                ? 0
                                : (dtype == DType::float16 ? 0x1p-11 : 0x1p-8) / (4 * FLT_EPSILON);
    const std::int64_t count = up_to(5);
    const std::int64_t each = up_to(3);
    const Numbers input = numbers_of(dtype, {{tokens, width}});
    const Numbers shares = numbers_of(any_of(kNarrowFloats), {{tokens, each}});
    const Linear gate = linear_of(dtype, {count, inner, width}, has_bytes);
    const Linear up = linear_of(dtype, {count, inner, width}, has_bytes);
    const Linear down = linear_of(dtype, {count, width, inner}, has_bytes);
    Array choices = array_of(DType::int64, {{tokens, each}}, true);
    for (std::int64_t i = 0; i < choices.size(); ++i) choices.set(i, up_to(count) - 1);
    std::vector<Expected> expected(tokens * width, {0});
    for (std::int64_t i = 0; i < tokens * each; ++i) {
      const auto row = std::span(input.values).subspan(i / each * width, width);
      std::vector<double> hidden;
      double terms = 0;
      for (std::uint64_t unit = choices.get(i) * inner; std::ssize(hidden) < inner; ++unit) {
        const Expected own = gated(Activation::silu, gate.times(row, unit), up.times(row, unit));
        hidden.push_back(own.value);
        terms = std::max(terms, own.terms);
      }
      for (std::int64_t column = 0; column < width; ++column) {
        const Expected own = down.times(hidden, choices.get(i) * width + column);
        Expected& sum = expected[i / each * width + column];
        sum.value += own.value * shares.values[i];
        sum.terms += (own.terms * (1 + rounding) + 4 * terms) * std::abs(shares.values[i]);
      }
    }
    const View chosen = choices.upload(device());
    check_close(dtype, {tokens, width}, false, expected,
                [&](const View& output, const Context& context) {
                  mix_experts(input.view, {gate.weights(), up.weights(), down.weights()}, chosen,
                              shares.view, output, {}, context);
                });
  }

  /// Two heads share one group. The cache's room holds NaNs, which must not be read.
  void check_attention(DType dtype, std::int64_t earlier, std::int64_t count, std::int64_t size) {
    const std::int64_t all = earlier + count;
    const Numbers queries = numbers_of(dtype, {{1, 2, count, size}});
    const Numbers keys = numbers_of(dtype, {{1, 1, all, size}});
    const Numbers values = numbers_of(dtype, {{1, 1, all, size}});
    const AttentionOptions options{
        .scale = 0.25F, .is_causal = true, .cap = up_to(2) == 1 ? 0 : 1.5F};
    std::vector<Expected> expected;
    for (std::int64_t row = 0; row < 2 * count; ++row) {
      std::vector<double> weights(earlier + row % count + 1);
      for (std::int64_t key = 0; key < std::ssize(weights); ++key) {
        double score = 0;
        for (std::int64_t i = 0; i < size; ++i)
          score += queries.values[row * size + i] * keys.values[key * size + i] / 4;
        weights[key] = std::exp(options.cap == 0 ? score : 1.5 * std::tanh(score / 1.5));
      }
      const double sum = std::reduce(weights.begin(), weights.end());
      for (std::int64_t i = 0; i < size; ++i) {
        Total total;
        for (std::int64_t key = 0; key < std::ssize(weights); ++key)
          total.add(weights[key] / sum * values.values[key * size + i]);
        expected.push_back({total.value(), attention_terms(dtype) * total.magnitudes()});
      }
    }
    const auto cache_of = [&](const Numbers& numbers) {
      Array cache = array_of(dtype, {{1, 1, all + 2, size}}, false);
      for (std::int64_t i = 0; i < cache.size(); ++i)
        cache.set(i, bits_for(dtype, i < earlier * size ? numbers.values[i] : NAN));
      return cache;
    };
    Array held_keys = cache_of(keys);
    Array held_values = cache_of(values);
    check_close(dtype, {1, 2, count, size}, false, expected,
                [&](const View& output, const Context& context) {
                  append_and_attend(
                      queries.view, part_of(keys.view, 2, earlier, count),
                      part_of(values.view, 2, earlier, count),
                      {held_keys.upload(device()), held_values.upload(device()), earlier}, output,
                      options, context);
                });
    Array appended = held_values;
    for (std::int64_t i = 0; i < all * size; ++i) appended.set(i, values.array.get(i));
    EXPECT_TRUE(held_values.uploaded_equals(appended));
  }
};

TEST_P(Fused, SmallRowsOfEachLength) {
  for (const std::int64_t width : {2, 7, 8, 9, 16, 17, 33, 127, 129, 257, 4096, 4105}) {
    const DType dtype = kNarrowFloats.at(width % 3);
    check_norm(dtype, 3, width);
    for (const auto pairs : {RotaryPairs::halves, RotaryPairs::neighbours})
      check_rotation(dtype, 2, width, pairs);
    for (const Activation activation : kActivations) check_gate(dtype, 2, width, activation);
  }
}

TEST_P(Fused, SmallProjectionsAroundEachThreshold) {
  for (const bool has_bytes : {false, true}) {
    for (const std::int64_t rows : {1, 3, 5, 13, 61, 65})
      check_projection(kNarrowFloats.at(rows % 3), rows, 67, 64, has_bytes);
    for (const std::int64_t depth : {1, 15, 33, 63, 1025})
      check_projection(kNarrowFloats.at(depth % 3), 2, 18, depth, has_bytes);
  }
}

TEST_P(Fused, SmallProjectionsOfWholePacks) {
  for (const bool has_bytes : {false, true}) {
    for (const DType dtype : {DType::float16, DType::bfloat16}) {
      for (const std::int64_t rows : {1, 8, 9, 16, 17})
        check_projection(dtype, rows, 17, 48, has_bytes);
      for (const std::int64_t depth : {8, 16, 1024, 1040, 2064})
        check_projection(dtype, 2, 9, depth, has_bytes);
      for (const std::int64_t tokens : {1, 3, 9, 40})
        check_experts(dtype, tokens, 32, 48, has_bytes);
    }
  }
}

TEST_P(Fused, SmallProjectionsInAnyNumber) {
  constexpr std::int64_t kEach = 19;
  constexpr std::int64_t kColumns = 9 * kEach;
  const Numbers input = numbers_of(DType::bfloat16, {{1, 24}});
  const Linear all = linear_of(DType::bfloat16, {kColumns, 24}, false);
  std::vector<Expected> expected(kColumns);
  for (std::int64_t i = 0; i < kColumns; ++i) expected[i] = all.times(input.values, i);
  check_close(DType::float32, {1, kColumns}, false, expected,
              [&](const View& output, const Context& context) {
                std::vector<Projection> parts;
                for (std::int64_t first = 0; first < kColumns; first += kEach) {
                  parts.push_back({{part_of(all.matrix.view, 0, first, kEach),
                                    part_of(all.bias.view, 0, first, kEach)},
                                   part_of(output, 1, first, kEach)});
                }
                project(input.view, parts, {}, context);
              });
}

TEST_P(Fused, SmallOutputsMayBeInputs) {
  const Sizes sizes{3, 4200};
  const Numbers other = numbers_of(DType::float16, {sizes});
  const View angles = part_of(other.view, 1, 0, 4100);
  const auto check_in_place = [&](const std::function<void(const View&, const View&)>& call) {
    Numbers input = numbers_of(DType::float16, {sizes});
    const auto apart =
        bits_from(DType::float16, sizes, [&](const View& to) { call(input.view, to); });
    call(input.view, input.view);
    for (std::int64_t i = 0; i < input.array.size(); ++i) input.array.set(i, apart[i]);
    EXPECT_TRUE(input.array.uploaded_equals(input.array));
  };
  check_in_place([&](const View& from, const View& to) {
    add_and_norm(from, {.centers = true}, to, {other.view});
  });
  check_in_place([&](const View& from, const View& to) {
    rotate(from, angles, angles, RotaryPairs::halves, to);
  });
  check_in_place([&](const View& from, const View& to) {
    activate_and_multiply(from, other.view, Activation::silu, to);
  });
}

TEST_P(Fused, SmallRoutingOfTiesAgreesWithASort) {
  for (const std::int64_t experts : {4, 32, 36, 256, 260, 2048}) {
    const std::int64_t size = experts / 4;
    const std::int64_t count = up_to(std::min<std::int64_t>(2 * size, 40));
    std::vector<double> values(experts);
    for (double& each : values) each = static_cast<double>(up_to(200) - 100) / 16;
    const auto falls = [&](std::uint64_t a, std::uint64_t b) { return values[a] > values[b]; };
    std::vector<std::uint64_t> order(experts);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, falls);
    // The two best groups are the first two that this order meets.
    const std::uint64_t best = order[0] / size;
    const std::uint64_t second =
        *std::ranges::find_if(order, [&](auto i) { return i / size != best; }) / size;
    std::erase_if(order, [&](auto i) { return i / size != best && i / size != second; });
    order.resize(count);
    const Numbers logits = filled(DType::bfloat16, {1, experts}, values);
    const double total = total_of(values, [](double x) { return std::exp(x); }).value();
    std::vector<Expected> expected(count);
    for (std::int64_t i = 0; i < count; ++i) expected[i] = {std::exp(values[order[i]]) / total};
    check_close(DType::float32, {1, count}, false, expected,
                [&](const View& shares, const Context& context) {
                  EXPECT_EQ(order, bits_from(DType::int64, {1, count}, [&](const View& choices) {
                              route(logits.view, choices, shares, {.groups = 4, .kept_groups = 2},
                                    context);
                            }));
                });
  }
}

TEST_P(Fused, TheGreatestSumOfBytesDoesNotOverflow) {
  constexpr std::int64_t kDepth = 1 << 16;
  const Numbers ones = filled(DType::float32, {1, kDepth}, std::vector(kDepth, 1.0));
  const Numbers least = filled(DType::int8, {1, kDepth}, std::vector(kDepth, -128.0));
  const Numbers scale = filled(DType::float32, {1}, {1});
  const Weights weights{.matrix = least.view, .scales = scale.view};
  check_close(DType::float32, {1, 1}, false, {{-128.0 * kDepth}},
              [&](const View& output, const Context& context) {
                project(ones.view, std::array{Projection{weights, output}}, {}, context);
              });
}

TEST_P(Fused, SmallAttentionAfterEarlierTokens) {
  for (const std::int64_t earlier : {0, 1, 71})
    check_attention(kNarrowFloats.at(earlier % 3), earlier, 3, 24);
  EXPECT_TRUE(coverage_.is_complete());
}

TEST_P(Fused, LargeInputsAreSharedOut) {
  threads_ = 5;
  check_norm(DType::bfloat16, 70, 300);
  check_projection(DType::bfloat16, 200, 270, 70, false);
  check_projection(DType::float16, 535, 66, 20, false);
  check_projection(DType::float32, 2, 20, 9000, true);
  check_projection(DType::float16, 70, 40, 300, true);
  check_experts(DType::float32, 600, 70, 20, false);
  check_attention(DType::bfloat16, 100, 60, 32);
}

TEST_P(Fused, SeededRandomCases) {
  has_any_strides_ = true;
  for (int turn = 0; turn < 120; ++turn) {
    threads_ = static_cast<int>(up_to(6));
    const DType dtype = any_of(kNarrowFloats);
    const std::int64_t rows = up_to(up_to(20));
    const std::int64_t width = 1 + up_to(up_to(150));
    const bool is_odd = turn / 6 % 2 == 1;
    if (turn % 6 == 0) check_norm(dtype, rows, width);
    if (turn % 6 == 1) check_rotation(dtype, rows, width, static_cast<RotaryPairs>(is_odd));
    if (turn % 6 == 2) check_gate(dtype, rows, width, any_of(kActivations));
    if (turn % 6 == 3) check_projection(dtype, rows, up_to(70), width, is_odd);
    if (turn % 6 == 4) {
      // Only in float32 is the bound tight.
      for (const DType each : {DType::float32, dtype})
        check_experts(each, rows, width, up_to(40), is_odd);
    }
    if (turn % 6 == 5) check_attention(dtype, up_to(40) - 1, rows, up_to(40));
  }
}

TEST_P(Fused, SmallRoutingTakesTheBestOfTheBestGroups) {
  // The first group has the best expert, and the second the best two.
  const Numbers logits = filled(DType::float32, {1, 6}, {3, -9, 1, 1, 0, NAN});
  Array shares(DType::float32, {1, 2});
  const auto chosen = [&](std::int64_t experts, const RouteOptions& options) {
    const auto choices = bits_from(DType::int64, {1, 2}, [&](const View& output) {
      route(part_of(logits.view, 1, 0, experts), output, shares.upload(device()), options);
    });
    shares.download();
    return std::pair(choices[0], choices[1]);
  };
  const auto share = [&](int place) { return number_in(DType::float32, shares.get(place)); };
  using Pair = std::pair<std::uint64_t, std::uint64_t>;
  EXPECT_EQ(chosen(4, {.normalizes = true, .scale = 2}), Pair(0, 2));
  EXPECT_FLOAT_EQ(share(0), 2 / (1 + std::exp(-2.0F)));
  EXPECT_EQ(chosen(4, {.scoring = Scoring::sigmoid, .groups = 2}), Pair(0, 1));
  EXPECT_EQ(chosen(4, {.scoring = Scoring::sigmoid, .groups = 2, .group_leaders = 2}), Pair(2, 3));
  EXPECT_FLOAT_EQ(share(1), 1 / (1 + std::exp(-1.0F)));
  EXPECT_EQ(chosen(6, {.scoring = Scoring::sigmoid}), Pair(5, 0));
}

TEST_P(Fused, BadArgumentsAreRefusedWithNothingWritten) {
  const Numbers input = numbers_of(DType::float32, {{4, 4}});
  const View& from = input.view;
  const View fewer = part_of(from, 1, 0, 3);
  Array output(DType::float32, {4, 4});
  const View to = output.upload(device());
  const auto shaped = [](const View& view, const Dims& sizes) {
    return View(view.data(), view.dtype(), sizes, View::row_major_strides(sizes), device());
  };
  const auto project_by = [&](const Weights& weights) {
    project(from, std::array{Projection{weights, to}});
  };
  EXPECT_TRUE(is_refused([&] { add_and_norm(from, {.weight = from}, to); }));
  EXPECT_TRUE(is_refused([&] { add_and_norm(from, {}, to, {.sum = to}); }));
  EXPECT_TRUE(is_refused([&] { add_and_norm(part_of(to, 0, 1, 2), {}, part_of(to, 0, 0, 2)); }));
  EXPECT_TRUE(is_refused([&] { rotate(from, fewer, fewer, RotaryPairs::halves, to); }));
  EXPECT_TRUE(is_refused([&] { activate_and_multiply(from, fewer, Activation::silu, to); }));
  EXPECT_TRUE(is_refused([&] { project_by({fewer}); }));
  EXPECT_TRUE(is_refused([&] { project_by({to}); }));
  EXPECT_TRUE(
      is_refused([&] { project_by({{from.data(), DType::int8, {4, 4}, {4, 1}, device()}}); }));
  const View token = shaped(from, {1, 1, 1, 2});
  const auto slots = [&](std::int64_t row) { return shaped(part_of(to, 0, row, 1), {1, 1, 2, 2}); };
  EXPECT_TRUE(is_refused([&] {
    append_and_attend(token, token, token, {slots(0), slots(1), 2}, part_of(slots(2), 2, 0, 1));
  }));
  const Numbers choices = filled(DType::int64, {4, 1}, {0, 0, 1, 0});
  const View& chosen = choices.view;
  EXPECT_TRUE(is_refused([&] { route(from, chosen, part_of(to, 1, 0, 1), {.groups = 3}); }));
  const Weights expert{shaped(from, {1, 4, 4})};
  if (device().kind == Device::Kind::cpu) {  // A GPU's failed assertion would end all tests.
    EXPECT_TRUE(is_out_of_range(
        [&] { mix_experts(from, {expert, expert, expert}, chosen, part_of(from, 1, 0, 1), to); }));
  }
  EXPECT_TRUE(output.uploaded_equals(output));
}

GEMCUT_TEST_ON_EACH_DEVICE(Fused);

}  // namespace
}  // namespace gemcut::test
