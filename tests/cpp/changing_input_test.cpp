// Another thread rewrites the input during each call. The results are then unspecified, but every
// position is in range, and the sanitizers see no access out of bounds.

#include <cstring>
#include <thread>

#include "gemcut/gemcut.h"
#include "kernels.h"
#include "values.h"

namespace gemcut::test {
namespace {

struct Shape {
  DType dtype;
  std::int64_t rows;
  std::int64_t length;
};

class ChangingInput : public testing::TestWithParam<Shape> {
 protected:
  using Bytes = std::vector<std::byte>;

  void SetUp() override {
    std::mt19937_64 random(1);
    for (const Data data :
         {Data::few_values, Data::random_bits, Data::all_equal, Data::extremes, Data::bell}) {
      Bytes& version = versions_.emplace_back(count() * width());
      const std::vector<std::uint64_t> elements =
          make_values(GetParam().dtype, data, count(), random);
      for (std::int64_t i = 0; i < count(); ++i)
        std::memcpy(&version[i * width()], &elements[i], width());
    }
    live_ = versions_[0];
    writer_ = std::jthread([this](const std::stop_token& stop) {
      for (std::size_t turn = 0; !stop.stop_requested(); ++turn) {
        std::ranges::copy(versions_[turn % versions_.size()], live_.begin());
      }
    });
  }

  static std::int64_t count() { return GetParam().rows * GetParam().length; }
  static int width() { return size_of(GetParam().dtype); }

  static View over(void* data, DType dtype, const Dims& sizes) {
    return {data, dtype, sizes, View::row_major_strides(sizes)};
  }
  View input() {
    return over(live_.data(), GetParam().dtype, {GetParam().rows, GetParam().length});
  }
  View values(const Dims& sizes) { return over(values_.data(), GetParam().dtype, sizes); }
  View indices(const Dims& sizes) { return over(indices_.data(), DType::int64, sizes); }

  /// No index that the call writes may reach `bound`.
  void repeat(std::int64_t bound, const std::function<void(const Context&)>& call) {
    std::ranges::fill(indices_, 0);
    for (int round = 0; round < 3; ++round) {
      on_every_kernel(Device::cpu(), 1 + round % 2, call, [&] {
        const auto [least, greatest] = std::ranges::minmax(indices_);
        ASSERT_GE(least, 0);
        ASSERT_LT(greatest, bound);
      });
    }
  }

  std::vector<Bytes> versions_;
  Bytes live_;
  Bytes values_ = Bytes(count() * width());
  std::vector<std::int64_t> indices_ = std::vector<std::int64_t>(count());
  std::jthread writer_;
};

TEST_P(ChangingInput, SortsAndSelectionsStayInBounds) {
  const std::int64_t rows = GetParam().rows;
  const std::int64_t length = GetParam().length;
  repeat(length, [&](const Context& context) {
    sort(input(), values({rows, length}), indices({rows, length}), {}, context);
  });
  repeat(length,
         [&](const Context& context) { sort(input(), values({rows, length}), {}, context); });
  repeat(length, [&](const Context& context) {
    topk(input(), 20, values({rows, 20}), indices({rows, 20}), {}, context);
  });
  repeat(length, [&](const Context& context) {
    median(input(), values({rows, 1}), indices({rows, 1}), {.dim = 1}, context);
  });
  repeat(length, [&](const Context& context) {
    amax(input(), values({rows, 1}), indices({rows, 1}), context);
  });
}

TEST_P(ChangingInput, SetsStayInBounds) {
  const std::int64_t rows = GetParam().rows;
  const std::int64_t length = GetParam().length;
  repeat(length, [&](const Context& context) {
    mode(input(), values({rows, 1}), indices({rows, 1}), {}, context);
  });
  repeat(length + 1, [&](const Context& context) {
    searchsorted(input(), input(), indices({rows, length}), {}, context);
  });
  std::vector<std::int64_t> counts;
  const auto make_counts = [&](std::int64_t total) {
    counts = std::vector<std::int64_t>(total);
    return View(counts.data(), {total});
  };
  repeat(count(), [&](const Context& context) {
    unique(input(),
           {.values = [&](std::int64_t total) { return values({total}); },
            .counts = make_counts,
            .first_indices = [&](std::int64_t total) { return indices({total}); }},
           {}, context);
  });
  repeat(count(), [&](const Context& context) {
    unique(over(live_.data(), GetParam().dtype, {count() / 20, 20}),
           {.values = [&](std::int64_t total) { return values({total, 20}); },
            .inverse = indices({count() / 20})},
           {.dim = 0}, context);
  });
}

INSTANTIATE_TEST_SUITE_P(Cpu, ChangingInput,
                         testing::Values(Shape{DType::float32, 1, 70'000},
                                         Shape{DType::int64, 1, 70'000},
                                         Shape{DType::float16, 1, 70'000},
                                         Shape{DType::float64, 8, 2000},
                                         Shape{DType::int32, 300, 40}));

}  // namespace
}  // namespace gemcut::test
