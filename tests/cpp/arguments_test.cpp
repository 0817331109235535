// Bad arguments get an error that names the fault, and nothing is written.

#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <functional>
#include <utility>

#include "gemcut/gemcut.h"

namespace gemcut::test {
namespace {

class Arguments : public testing::Test {
 protected:
  void expect_refusal(std::string_view message, const std::function<void()>& call,
                      Error::Kind kind = Error::Kind::invalid_argument) {
    try {
      call();
      ADD_FAILURE() << "no error; expected: " << message;
    } catch (const Error& error) {
      EXPECT_EQ(error.kind(), kind);
      EXPECT_NE(std::string_view(error.what()).find(message), std::string_view::npos)
          << error.what();
    }
    EXPECT_EQ(keys_, (std::array<float, 6>{5, 4, 3, 2, 1, 0}));
    EXPECT_EQ(values_, (std::array<float, 6>{}));
    EXPECT_EQ(indices_, (std::array<std::int64_t, 6>{}));
  }

  std::array<float, 6> keys_{5, 4, 3, 2, 1, 0};
  std::array<float, 6> values_{};
  std::array<std::int64_t, 6> indices_{};
  View keys_view_{keys_.data(), {2, 3}};
  View values_view_{values_.data(), {2, 3}};
  View indices_view_{indices_.data(), {2, 3}};
};

TEST_F(Arguments, ViewsThatDescribeNoArray) {
  float* const data = keys_.data();
  expect_refusal("negative", [&] { View(data, {2, -3}); });
  expect_refusal("differ in number", [&] { View(data, DType::float32, {2, 3}, {1}); });
  expect_refusal("null", [] { View(static_cast<float*>(nullptr), {1}); });
  expect_refusal("aligned",
                 [&] { View(reinterpret_cast<char*>(data) + 1, DType::float32, {1}, {1}); });
  expect_refusal("2^56", [&] { View(data, {INT64_MAX, INT64_MAX, 3}); });
  expect_refusal("2^56", [&] { View(data, DType::float32, {2}, {INT64_MIN}); });
  expect_refusal("16 dimensions", [] { Dims{std::array<std::int64_t, 17>{}}; });
}

TEST_F(Arguments, DimOutOfRange) {
  expect_refusal("dim 2 is outside [-2, 1]", [&] { sort(keys_view_, values_view_, {.dim = 2}); });
  expect_refusal("dim -3", [&] { argsort(keys_view_, indices_view_, {.dim = -3}); });
}

TEST_F(Arguments, OutputsThatDoNotFit) {
  expect_refusal("differ in size", [&] { sort(keys_view_, View(values_.data(), {3, 2})); });
  expect_refusal("input's dtype", [&] { sort(keys_view_, indices_view_); });
  expect_refusal("int64", [&] { argsort(keys_view_, values_view_); });
  expect_refusal("payload's dtype",
                 [&] { sort_by_key(keys_view_, keys_view_, values_view_, indices_view_); });
  expect_refusal("read-only",
                 [&] { sort(keys_view_, View(std::as_const(values_).data(), {2, 3})); });
  expect_refusal("different devices",
                 [&] { sort(keys_view_, View(values_.data(), {2, 3}, Device::cuda())); });
}

TEST_F(Arguments, OutputsThatOverlap) {
  expect_refusal("another view", [&] { sort(keys_view_, keys_view_); });
  expect_refusal("another view", [&] { sort(View(keys_.data(), {3}), View(&keys_[2], {3})); });
  expect_refusal("another view", [&] {
    sort(keys_view_, View(indices_.data(), DType::float32, {2, 3}, {3, 1}), indices_view_);
  });
  expect_refusal("itself",
                 [&] { sort(keys_view_, View(values_.data(), DType::float32, {2, 3}, {2, 1})); });
}

TEST_F(Arguments, LowBitsOutOfRange) {
  const std::array<std::int64_t, 6> payload{};
  for (const int bits : {-1, 33}) {
    expect_refusal("low_bits", [&] {
      sort_by_key(keys_view_, View(payload.data(), {2, 3}), values_view_, indices_view_,
                  {.low_bits = bits});
    });
  }
}

TEST_F(Arguments, SelectionsThatHaveNoAnswer) {
  const View value(values_.data(), {2, 1});
  const View index(indices_.data(), {2, 1});
  expect_refusal("k is out of range", [&] { topk(keys_view_, 4, values_view_, indices_view_); });
  expect_refusal("k is out of range", [&] { kthvalue(keys_view_, 0, value, index); });
  expect_refusal("for each answer", [&] { topk(keys_view_, 2, values_view_, indices_view_); });
  expect_refusal("no elements", [&] { median(View(keys_.data(), {2, 0}), value); });
  expect_refusal("need a dim", [&] { median(keys_view_, value, index, {.dim = std::nullopt}); });
  expect_refusal("evenly spaced", [&] {
    median(View(keys_.data(), DType::float32, {2, 2}, {3, 1}), View(values_.data(), {1}),
           {.dim = std::nullopt});
  });
  expect_refusal("[0, 1]", [&] { quantile(keys_view_, std::nan(""), value); });
  expect_refusal("[0, 1]", [&] { quantile(keys_view_, View(keys_.data(), {1}), value); });
  expect_refusal("floating-point", [&] { quantile(indices_view_, 0.5, value); });
}

TEST_F(Arguments, NegativeThreadCount) {
  expect_refusal("threads",
                 [&] { sort(keys_view_, values_view_, SortOptions{}, {.threads = -1}); });
}

TEST_F(Arguments, MissingGpu) {
  const Device missing = Device::cuda(99);
  expect_refusal(
      "can't use GPU 99",
      [&] { sort(View(keys_.data(), {6}, missing), View(values_.data(), {6}, missing)); },
      Error::Kind::unsupported);
}

}  // namespace
}  // namespace gemcut::test
