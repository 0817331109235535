// The pool of large blocks.

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <random>
#include <span>
#include <thread>
#include <vector>

#include "gemcut/detail/pool.h"

namespace gemcut::test {
namespace {

constexpr std::size_t kMiB = 1 << 20;

class Memory : public testing::Test {
 protected:
  void TearDown() override { pool_.empty(); }

  detail::BlockPool pool_;
};

TEST_F(Memory, FreedNeighboursServeALargerBlock) {
  pool_.set_limit(64 * kMiB);
  void* const whole = pool_.allocate(8 * kMiB);
  EXPECT_TRUE(pool_.deallocate(whole));
  const std::array parts{pool_.allocate(kMiB), pool_.allocate(5 * kMiB), pool_.allocate(2 * kMiB)};
  EXPECT_EQ(pool_.held_bytes(), 0);
  for (const int part : {0, 2, 1}) EXPECT_TRUE(pool_.deallocate(parts.at(part)));
  EXPECT_EQ(pool_.allocate(8 * kMiB), whole);
  EXPECT_TRUE(pool_.deallocate(whole));
}

TEST_F(Memory, ItHoldsNoMoreThanItsLimitAndKnowsItsOwnBlocks) {
  pool_.set_limit(5 * kMiB);
  void* const block = pool_.allocate(40 * kMiB);
  EXPECT_FALSE(pool_.deallocate(&pool_));
  EXPECT_TRUE(pool_.deallocate(block));
  EXPECT_FALSE(pool_.deallocate(block));
  EXPECT_EQ(pool_.held_bytes(), 4 * kMiB);
  pool_.set_limit(0);
  EXPECT_EQ(pool_.held_bytes(), 0);
}

TEST_F(Memory, AFailedAllocationEmptiesIt) {
  pool_.set_limit(64 * kMiB);
  pool_.deallocate(pool_.allocate(kMiB));
  EXPECT_EQ(pool_.allocate(std::size_t{1} << 60), nullptr);
  EXPECT_EQ(pool_.held_bytes(), 0);
  EXPECT_EQ(pool_.allocate(SIZE_MAX), nullptr);
}

TEST_F(Memory, SeededThreadsNeverShareABlock) {
  pool_.set_limit(9 * kMiB);
  const auto work = [&](int mark) {
    std::mt19937 random(mark);
    std::array<std::span<char>, 5> blocks{};
    for (int turn = 0; turn < 300; ++turn) {
      std::span<char>& block = blocks.at(turn < 295 ? random() % 5 : turn % 5);
      for (std::size_t i = 0; i < block.size(); i += 4096) ASSERT_EQ(block[i], mark);
      EXPECT_EQ(pool_.deallocate(block.data()), !block.empty());
      EXPECT_LE(pool_.held_bytes(), 9 * kMiB);
      if (turn >= 295) continue;
      const std::size_t size = 1 + random() % (3 * kMiB);
      block = {static_cast<char*>(pool_.allocate(size)), size};
      for (std::size_t i = 0; i < size; i += 4096) block[i] = static_cast<char>(mark);
    }
  };
  const std::array<std::jthread, 3> threads{std::jthread(work, 1), std::jthread(work, 2),
                                            std::jthread(work, 3)};
}

}  // namespace
}  // namespace gemcut::test
