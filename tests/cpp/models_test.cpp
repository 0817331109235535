// Layers that decode with a cache give what the CPU gives for the whole sequence in float32. The
// Python tests hold that to PyTorch's float64.

#include <deque>

#include "gemcut/detail/layer.h"
#include "rounded.h"

namespace gemcut::test {
namespace {

using namespace detail;

struct Keeper final : Allocator {
  explicit Keeper(Device own) : device(own) {}

  void* allocate(std::size_t bytes) override {
    if (refuses) throw std::bad_alloc();
    const std::shared_ptr<std::byte> block = test::allocate(device, bytes);
    return (blocks[block.get()] = block).get();
  }
  void deallocate(void* block, std::size_t /*bytes*/) noexcept override { blocks.erase(block); }

  Device device;
  bool refuses = false;
  std::map<void*, std::shared_ptr<std::byte>> blocks;
};

struct Design {
  DType dtype;
  std::int64_t head_size;
  std::int64_t turned;
  RotaryPairs pairs = RotaryPairs::halves;
  std::int64_t batch = 2;
  std::int64_t prompt = 3;
  float weight_offset = 0;
  bool centers = false;
};

constexpr std::int64_t kWidth = 48;
constexpr std::int64_t kGroups = 2;
constexpr std::int64_t kHeads = 6;
constexpr std::int64_t kSteps = 4;
constexpr std::size_t kDepth = 2;

/// Two layers and their inputs. Every model of one design has the same numbers.
class Model {
 public:
  Model(const Design& design, DType dtype, Device device)
      : design_(design), dtype_(dtype), device_(device), keeper(device) {
    const std::int64_t all = design.prompt + kSteps;
    std::vector<Layer> layers;
    for (std::size_t i = 0; i < kDepth; ++i) {
      layers.push_back(layer());
      const Sizes room{design.batch, kGroups, all, design.head_size};
      caches_.push_back({numbers(room, NAN), numbers(room, NAN)});
    }
    layers_.emplace(std::move(layers), keeper);
    for (const std::int64_t width : {kWidth, design.turned, design.turned})
      inputs_.push_back(values_of({design.batch, all, width}, 0.7));
  }

  /// The last layer's output for some tokens. The second sequence doesn't see its second token.
  std::vector<double> run(std::int64_t first, std::int64_t count, bool has_cache) {
    std::vector<View> given;
    for (const std::vector<double>& all : inputs_) {
      const std::int64_t length = design_.prompt + kSteps;
      const std::int64_t width = std::ssize(all) / design_.batch / length;
      std::vector<double> own;
      for (std::int64_t row = 0; row < design_.batch; ++row) {
        const auto start = all.begin() + (row * length + first) * width;
        own.insert(own.end(), start, start + count * width);
      }
      given.push_back(uploaded({design_.batch, count, width}, own));
    }
    Array mask(DType::boolean, {design_.batch, 1, 1, first + count});
    for (std::int64_t i = 0; i < mask.size(); ++i) mask.set(i, i != first + count + 1 ? 1 : 0);
    std::vector<LayerStep> steps;
    for (KeyValueCache cache : caches_) {
      cache.length = first;
      steps.push_back(
          {arrays_.emplace_back(dtype_, Sizes{design_.batch, count, kWidth}).upload(device_),
           has_cache ? std::optional(cache) : std::nullopt});
    }
    replays += static_cast<int>(
        layers_->run({given[0], steps, {given[1], given[2], mask.upload(device_)}}, {}));
    Array& output = arrays_.back();
    output.download();
    std::vector<double> results(output.size());
    for (std::int64_t i = 0; i < output.size(); ++i)
      results[i] = static_cast<double>(number_in(dtype_, output.get(i)));
    return results;
  }

 private:
  std::vector<double> values_of(const Sizes& sizes, double spread) {
    std::vector<double> values(std::reduce(sizes.begin(), sizes.end(), 1L, std::multiplies()));
    std::normal_distribution<double> bell;
    for (double& each : values)
      each = static_cast<double>(
          number_in(design_.dtype, bits_for(design_.dtype, spread * bell(random_))));
    return values;
  }

  View uploaded(const Sizes& sizes, const std::vector<double>& values) {
    Array& array = arrays_.emplace_back(dtype_, sizes);
    for (std::int64_t i = 0; i < array.size(); ++i) array.set(i, bits_for(dtype_, values[i]));
    return array.upload(device_);
  }

  View numbers(const Sizes& sizes, double spread) {
    return uploaded(sizes, values_of(sizes, spread));
  }

  Layer layer() {
    const std::int64_t size = design_.head_size;
    const auto norm = [&](std::int64_t width) {
      return Norm{design_.centers, 0.1F, numbers({width}, 0.6), {}, design_.weight_offset};
    };
    const auto linear = [&](std::int64_t outputs, std::int64_t inputs) {
      return Weights{numbers({outputs, inputs}, 1 / std::sqrt(inputs)), numbers({outputs}, 0.2)};
    };
    return {{{norm(kWidth)},
             linear(kHeads * size, kWidth),
             linear(kGroups * size, kWidth),
             linear(kGroups * size, kWidth),
             linear(kWidth, kHeads * size),
             size,
             HeadNorm{norm(size), true},
             HeadNorm{norm(size), true},
             design_.pairs,
             static_cast<float>(1 / std::sqrt(size)),
             0,
             true},
            {{norm(kWidth)},
             linear(40, kWidth),
             linear(40, kWidth),
             linear(kWidth, 40),
             Activation::silu}};
  }

  Design design_;
  DType dtype_;
  Device device_;
  std::mt19937_64 random_{1};
  std::deque<Array> arrays_;
  std::vector<KeyValueCache> caches_;
  std::vector<std::vector<double>> inputs_;

 public:
  Keeper keeper;
  int replays = 0;

 private:
  std::optional<Layers> layers_;
};

class Models : public OnEachDevice {
 protected:
  static void check(const Design& design) {
    SCOPED_TRACE(testing::Message()
                 << "heads of " << design.head_size << ", batch " << design.batch);
    const std::int64_t all = design.prompt + kSteps;
    const std::vector<double> expected =
        Model(design, DType::float32, Device::cpu()).run(0, all, false);
    const double half_unit = design.dtype == DType::bfloat16 ? 0x1p-8 : 0x1p-11;
    const double unit = design.dtype == DType::float32 ? 0x1p-20 : half_unit;
    Model model(design, design.dtype, device());
    Model launched(design, design.dtype, device());
    launched.keeper.refuses = true;
    for (std::int64_t first = 0, count = design.prompt; first < all; first += count, count = 1) {
      const std::vector<double> results = model.run(first, count, true);
      ASSERT_EQ(results, launched.run(first, count, true));
      double errors = 0;
      double squares = 0;
      for (std::int64_t i = 0; i < std::ssize(results); ++i) {
        const double own =
            expected[(i / (count * kWidth) * all + first) * kWidth + i % (count * kWidth)];
        errors += std::pow(results[i] - own, 2);
        squares += own * own;
      }
      ASSERT_LE(std::sqrt(errors / squares), 4 * unit) << "from token " << first;
    }
    EXPECT_EQ(model.replays, device() == Device::cpu() ? 0 : kSteps - 1);
    EXPECT_EQ(launched.replays, 0);
  }
};

TEST_P(Models, SmallStepsOfDecodingAreReplayedWithTheSameBits) {
  check({DType::bfloat16, 16, 16});
  check({.dtype = DType::bfloat16, .head_size = 72, .turned = 20, .batch = 9, .weight_offset = 1});
  check({DType::float16, 12, 8, RotaryPairs::neighbours, 1});
  check({.dtype = DType::float32, .head_size = 256, .turned = 256, .centers = true});
}

TEST_P(Models, AReplayGoesOnIntoFurtherSplitsOfTheKeys) {
  check({.dtype = DType::bfloat16, .head_size = 32, .turned = 32, .prompt = 254});
  check({.dtype = DType::float32, .head_size = 8, .turned = 8, .prompt = 62});
}

GEMCUT_TEST_ON_EACH_DEVICE(Models);

}  // namespace
}  // namespace gemcut::test
