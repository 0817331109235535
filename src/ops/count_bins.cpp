#include "core/checks.h"
#include "gemcut/count.h"
#include "ops/pointwise_map.h"
#include "ops/staging.h"
#include "problems/count.h"

namespace gemcut {
namespace {

constexpr std::int64_t kMostBins = (std::int64_t{1} << 31) - 1;

/// The order of the elements doesn't matter, so only gaps need care. A GPU reads around them, and
/// the host counts a copy.
class Counted {
 public:
  Counted(const View& input, const Context& context) : places_(in_memory_order(input)) {
    problem_ = {.device = input.device(),
                .dtype = input.dtype(),
                .input = input.data(),
                .count = input.element_count()};
    if (problem_.count <= 1 || (places_.rank == 1 && places_.axes[0].step[0] == 1)) return;
    if (input.device().kind == Device::Kind::cpu) {
      problem_.input = copy_.emplace(input, Staged::Use::input, context).data();
    } else {
      problem_.places = &places_;
    }
  }

  [[nodiscard]] const BinProblem& problem() const { return problem_; }

 private:
  Loop<1> places_;
  std::optional<Staged> copy_;
  BinProblem problem_;
};

/// Counts into scratch, from where they can go to an output of any dtype or stride.
class Counts {
 public:
  Counts(BinProblem problem, const Context& context)
      : allocator_(problem.device, context),
        device_(problem.device),
        scratch_(allocator_, [&](Scratch::Cutter& cutter) {
          counts_ = cutter.take<std::int64_t>(problem.bins + 1);
        }) {
    problem.counts = counts_;
    run_variant(problem, context);
  }

  void copy_to(std::string_view op, const View& output, const Context& context) const {
    copy_as_step(op, View(counts_, output.sizes(), device_), output, context);
  }

 private:
  DeviceAllocator allocator_;
  Device device_;
  std::int64_t* counts_ = nullptr;
  Scratch scratch_;
};

/// The first pass finds the greatest element while it counts into this many bins. If the guess was
/// large enough, no second pass is needed.
std::int64_t guess_bins(const BinProblem& problem, std::int64_t least_bins) {
  constexpr std::int64_t kMostGuessed = 1 << 21;
  std::int64_t guess = std::max<std::int64_t>(problem.count / 16, 4096);
  if (problem.device.kind == Device::Kind::cpu) {
    with_binned(problem.dtype, [&]<class T>(T) {
      T most = 0;
      for (std::int64_t i = problem.count - 1; i >= 0; i -= problem.count / 64 + 1)
        most = std::max(most, static_cast<const T*>(problem.input)[i]);
      const std::int64_t seen = std::min<std::int64_t>(most, kMostBins);
      guess = seen > kMostGuessed ? 0 : seen + seen / 4 + 16;
      if (least_bins > seen) guess = least_bins;
    });
    // Copying so many bins would cost more than reading the input again.
    if (std::max(guess, least_bins) > std::max<std::int64_t>(problem.count / 2, 256)) return 0;
  }
  return least_bins > kMostGuessed ? 0 : std::clamp(guess, least_bins, kMostGuessed);
}

}  // namespace

std::int64_t bincount(const View& input, const BinsMaker& make_output,
                      const BincountOptions& options, const Context& context) {
  constexpr std::string_view kOp = "bincount";
  const DType dtype = input.dtype();
  require(!is_float(dtype) && dtype != DType::boolean && is_convertible(dtype), kOp,
          "the input must be of signed integers, or uint8");
  require(options.least_bins >= 0 && options.least_bins <= kMostBins, kOp,
          "the least number of bins must be from 0 to below 2^31");
  require_device(kOp, input.device());
  const Counted elements(input, context);
  std::uint64_t most = 0;
  BinProblem problem = elements.problem();
  problem.most = &most;
  problem.bins = guess_bins(problem, options.least_bins);
  const Counts guessed(problem, context);
  if (most >= kMostBins)
    throw Error(Error::Kind::out_of_range,
                "bincount: an element is negative, or makes 2^31 bins or more");
  const std::int64_t bins =
      std::max(problem.count > 0 ? static_cast<std::int64_t>(most) + 1 : 0, options.least_bins);
  const View output = make_output(bins);
  require(output.dtype() == DType::int64 && output.sizes() == Dims{bins}, kOp,
          "the output must be int64, with one element for each bin");
  check_operands(kOp, {&input}, {&output});
  if (bins <= std::exchange(problem.bins, bins)) {
    guessed.copy_to(kOp, output, context);
    return bins;
  }
  const Staged counts(output, Staged::Use::output, context);
  problem.counts = static_cast<std::int64_t*>(counts.data());
  problem.most = nullptr;
  run_variant(problem, context);
  counts.write_back();
  return bins;
}

void histogram(const View& input, double least, double greatest, const View& output,
               const Context& context) {
  constexpr std::string_view kOp = "histogram";
  require(input.dtype() >= DType::float32, kOp, "the input must be float32 or float64");
  require(output.rank() == 1 && output.element_count() > 0 && output.element_count() <= 1 << 30 &&
              is_convertible(output.dtype()),
          kOp,
          "the output must have one dimension of 1 to 2^30 bins, and a dtype that counts can "
          "be converted to");
  const double span = input.dtype() == DType::float32
                          ? static_cast<float>(greatest) - static_cast<float>(least)
                          : greatest - least;
  require(span > 0 && std::isfinite(span), kOp, "the range must be finite, and not empty");
  check_operands(kOp, {&input}, {&output});
  require_device(kOp, input.device());
  const Counted elements(input, context);
  BinProblem problem = elements.problem();
  problem.bins = output.element_count();
  problem.least = least;
  problem.greatest = greatest;
  Counts(problem, context).copy_to(kOp, output, context);
}

}  // namespace gemcut
