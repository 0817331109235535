#include "gemcut/sample.h"

#include <limits>
#include <string>

#include "core/checks.h"
#include "core/philox.h"
#include "core/variant.h"
#include "gemcut/detail/sample.h"
#include "ops/devices.h"
#include "problems/sample.h"

namespace gemcut {
namespace {

constexpr std::string_view kOp = "sample";
constexpr double kUnbounded = std::numeric_limits<double>::infinity();

struct Rule {
  std::string_view name;
  std::string_view range;
  double least = 0;
  double most = 1;
  bool is_whole = false;

  void require(bool condition, std::string_view complaint) const {
    if (!condition) refuse(kOp, std::string(name).append(" must be ").append(complaint));
  }
  void check(double number) const {
    require(least <= number && number <= most && (!is_whole || number == std::floor(number)),
            range);
  }
};

RowNumbers checked_numbers(const PerRow& given, const Rule& rule, const View& tokens) {
  if (!given.array()) {
    rule.check(given.number());
    return {.shared = given.number()};
  }
  const View& array = *given.array();
  const DType dtype = array.dtype();
  rule.require(is_float(dtype) || dtype == DType::int32 || dtype == DType::int64,
               "floating-point, int32 or int64");
  rule.require(array.rank() == 0 || array.sizes() == Dims{tokens.element_count()},
               "one number, or one for each row");
  rule.require(array.device() == tokens.device(), "on the logits' device");
  check_operands(kOp, {&array}, {&tokens});
  const RowNumbers numbers{
      .array = array.data(), .step = array.rank() == 0 ? 0 : array.strides()[0], .dtype = dtype};
  if (array.device().kind == Device::Kind::cpu) {
    for (std::int64_t row = 0; row < array.element_count(); ++row) rule.check(numbers.at(row));
  }
  return numbers;
}

}  // namespace

void sample(const View& logits, const PerRow& uniforms, const View& tokens,
            const SampleOptions& options, const Context& context) {
  require(is_float(logits.dtype()) && logits.dtype() != DType::float64, kOp,
          "logits must be float32, float16 or bfloat16");
  require(logits.rank() == 1 || logits.rank() == 2, kOp, "logits must be 1- or 2-dim");
  const bool is_batch = logits.rank() == 2;
  const std::int64_t length = logits.sizes()[logits.rank() - 1];
  require(length > 0, kOp, "there are no tokens to choose from");
  require(length <= INT32_MAX, kOp, "a row must have fewer than 2^31 logits");
  require(tokens.dtype() == DType::int64, kOp, "tokens must be int64");
  require(tokens.sizes() == (is_batch ? Dims{logits.sizes()[0]} : Dims{}), kOp,
          "tokens must have the logits' sizes without the last");
  check_operands(kOp, {&logits}, {&tokens});

  const auto fractions = [&](const PerRow& given, std::string_view name) {
    return checked_numbers(given, {.name = name, .range = "in [0, 1]"}, tokens);
  };
  const SampleProblem problem{
      .device = logits.device(),
      .dtype = logits.dtype(),
      .logits = logits.data(),
      .rows = tokens.element_count(),
      .row_stride = is_batch ? logits.strides()[0] : 0,
      .length = static_cast<std::int32_t>(length),
      .step = logits.strides()[logits.rank() - 1],
      .temperature = checked_numbers(
          options.temperature, {.name = "temperature", .range = "at least 0", .most = kUnbounded},
          tokens),
      .top_k = checked_numbers(options.top_k,
                               {.name = "top_k",
                                .range = "a whole number, and at least -1",
                                .least = -1,
                                .most = kUnbounded,
                                .is_whole = true},
                               tokens),
      .top_p = fractions(options.top_p, "top_p"),
      .min_p = fractions(options.min_p, "min_p"),
      .uniforms = fractions(uniforms, "uniforms"),
      .tokens = static_cast<std::int64_t*>(tokens.data()),
      .token_step = is_batch ? tokens.strides()[0] : 0};
  require_device(kOp, logits.device());
  if (problem.rows > 0) run_variant(problem, context);
}

double detail::first_uniform(Philox state) {
  const PhiloxBlock block = philox(state.seed, state.offset / 4, 0);
  const std::uint64_t bits = block.words[0] ^ std::uint64_t{block.words[1]} << 21;
  const double uniform = static_cast<double>(bits) * 0x1p-53 + 0x1p-54;
  return uniform == 1 ? 0 : uniform;
}

}  // namespace gemcut
