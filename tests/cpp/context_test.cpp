// What a caller lends is used, within the stated bounds, and given back.

#include <bit>
#include <map>
#include <mutex>

#include "array.h"
#include "gemcut/gemcut.h"
#include "values.h"

namespace gemcut::test {
namespace {

class Ledger : public Allocator {
 public:
  explicit Ledger(Device device, int refusal = -1) : device_(device), until_refusal_(refusal) {}

  void* allocate(std::size_t bytes) override {
    const std::scoped_lock lock(mutex_);
    if (until_refusal_-- == 0) throw std::bad_alloc();
    const auto block = test::allocate(device_, bytes);
    blocks_[block.get()] = block;
    held_ += bytes;
    peak_ = std::max(peak_, held_);
    return block.get();
  }

  void deallocate(void* block, std::size_t bytes) noexcept override {
    const std::scoped_lock lock(mutex_);
    blocks_.erase(block);  // On a GPU, freeing waits for the work that uses it.
    held_ -= bytes;
  }

  [[nodiscard]] std::size_t held() const { return held_; }
  [[nodiscard]] std::size_t peak() const { return peak_; }

 private:
  Device device_;
  int until_refusal_;
  std::mutex mutex_;
  std::map<void*, std::shared_ptr<std::byte>> blocks_;
  std::size_t held_ = 0;
  std::size_t peak_ = 0;
};

struct Operands {
  Operands(DType dtype, const Sizes& sizes, Data data)
      : keys(dtype, sizes), values(dtype, sizes), indices(DType::int64, sizes) {
    std::mt19937_64 random(1);
    const auto bits = make_values(dtype, data, keys.size(), random);
    for (std::int64_t i = 0; i < keys.size(); ++i) keys.set(i, bits[i]);
  }

  void sort_on(Device device, int dim, const Context& context) {
    sort(keys.upload(device), values.upload(device), indices.upload(device), {.dim = dim}, context);
  }

  Array keys;
  Array values;
  Array indices;
};

TEST(CpuScratch, StaysWithinItsBytesPerElement) {
  for (const DType dtype : {DType::uint8, DType::bfloat16, DType::float32, DType::float64}) {
    for (const Sizes& sizes : {Sizes{64}, Sizes{9, 128}, Sizes{2048}, Sizes{16384}, Sizes{16385},
                               Sizes{40000, 2}, Sizes{3, 50000}, Sizes{300000}}) {
      for (const Data data : {Data::random_bits, Data::mostly_lowest, Data::close_with_outliers}) {
        Operands operands(dtype, sizes, data);
        for (int dim = 0; dim < std::ssize(sizes); ++dim) {
          Ledger ledger(Device::cpu());
          operands.sort_on(Device::cpu(), dim, {.allocator = &ledger, .threads = 4});
          // Strided outputs can't hold the records, and then the counts come on top.
          const int narrow_bound = dim + 1 < std::ssize(sizes) && sizes[dim] > 16384 ? 18 : 16;
          const std::int64_t bound =
              (size_of(dtype) == 8 ? 32 : narrow_bound) * operands.keys.size();
          EXPECT_LE(ledger.peak(), std::max<std::int64_t>(bound, 32 << 10))
              << testing::PrintToString(sizes) << " of " << size_of(dtype) << " bytes, dim " << dim;
          EXPECT_EQ(ledger.held(), 0);
        }
      }
    }
  }
}

class Lending : public OnEachDevice {};

TEST_P(Lending, EachRefusedAllocationReachesTheCallerAndLeaksNothing) {
  Operands operands(DType::int64, {90000, 2}, Data::close_with_outliers);
  for (int refusal = 0;; ++refusal) {
    Ledger ledger(device(), refusal);
    try {
      operands.sort_on(device(), 0, {.allocator = &ledger, .threads = 2});
    } catch (const std::bad_alloc&) {
      EXPECT_EQ(ledger.held(), 0);
      continue;
    }
    EXPECT_GE(refusal, 2);
    break;
  }
}

TEST_P(Lending, SelectingFromOneLargeRowTakesUnderAQuarterOfIt) {
  constexpr std::int64_t kLength = 4'000'000;
  for (const DType dtype : {DType::float16, DType::float32}) {
    for (const Data data : {Data::bell, Data::ascending}) {
      Operands operands(dtype, {kLength}, data);
      const View input = operands.keys.upload(device());
      Operands few(dtype, {3}, Data::bell);
      Array q(DType::float32, {3});
      for (int i = 0; i < 3; ++i)
        q.set(i, std::bit_cast<std::uint32_t>(0.25F * static_cast<float>(i + 1)));
      Ledger ledger(device());
      const Context context{.allocator = &ledger, .threads = 4};
      topk(input, 3, few.values.upload(device()), few.indices.upload(device()), {}, context);
      quantile(input, q.upload(device()), few.values.upload(device()), {}, context);
      EXPECT_LT(ledger.peak(), kLength * size_of(dtype) / 4);
    }
  }
}

GEMCUT_TEST_ON_EACH_DEVICE(Lending);

TEST(Executor, MayRunItemsOneByOneInAnyOrder) {
  struct Backwards : Executor {
    void parallel_for(std::int64_t count, Task task, void* state) override {
      most_items = std::max(most_items, count);
      for (std::int64_t item = count; item > 0; --item) task(item - 1, item, state);
    }
    std::int64_t most_items = 0;
  } executor;
  constexpr std::int64_t kLength = 200'000;
  std::vector<int> keys(kLength);
  for (std::int64_t i = 0; i < kLength; ++i) keys[i] = static_cast<int>(i * 7919 % kLength);
  std::vector<int> sorted(kLength);
  sort(View(keys.data(), {kLength}), View(sorted.data(), {kLength}), SortOptions{},
       {.executor = &executor, .threads = 7});
  std::ranges::sort(keys);
  EXPECT_EQ(sorted, keys);
  EXPECT_EQ(executor.most_items, 7);
}

}  // namespace
}  // namespace gemcut::test
