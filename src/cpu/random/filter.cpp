// Keyed draws with few winners. The best keys so far set a bar. For most weights, one random word
// shows that they miss it, with no logarithm. A row whose winners tie is done again with every key.

#include <vector>

#include "cpu/random/variants.h"
#include "cpu/random/weights.h"
#include "cpu/random/word_stream.h"

namespace gemcut::cpu {
namespace {

template <class Real>
class Leaders {
 public:
  struct Runner {
    Real key;
    std::int64_t position;

    bool operator<(const Runner& other) const {
      return key > other.key || (key == other.key && position < other.position);
    }
  };

  Leaders(const MultinomialProblem& problem, const RandomKernels& kernels)
      : problem_(problem),
        kernels_(kernels),
        reader_(problem, kernels),
        wanted_(problem.draws() + (problem.topk != nullptr ? 1 : 0)) {}

  /// The best runners of positive weight, in order.
  std::span<const Runner> find(std::int64_t row, WordStream& stream) {
    const std::int64_t length = problem_.weights.length;
    runners_.clear();
    bar_ = 0;
    for (std::int64_t first = 0; first < length;) {
      // The first blocks are short, since the bar is raised only between blocks.
      const auto count = static_cast<int>(
          std::min(std::clamp<std::int64_t>(first, kFirstBlock, kDrawBlock), length - first));
      admit(reader_.read(row * length + first, count), stream.next(2 * count), first, count);
      if (std::ssize(runners_) >= 2 * wanted_) raise_bar();
      first += count;
    }
    if (std::ssize(runners_) > wanted_) raise_bar();
    std::ranges::sort(runners_, std::less());
    return runners_;
  }

 private:
  static constexpr int kFirstBlock = 16;

  void admit(const Real* weights, const std::uint32_t* pairs, std::int64_t first, int count) {
    std::array<int, kDrawBlock> passed;
    int size = 0;
    if constexpr (sizeof(Real) == 4) {
      size = kernels_.filter_floats(weights, pairs, count, bar_, passed.data());
    } else {
      size = kernels_.filter_doubles(weights, pairs, count, bar_, passed.data());
    }
    for (const int i : std::span(passed).first(size)) {
      const auto exponential = static_cast<Real>(exponential_from(pairs + 2 * i));
      const Real key = exponential_key(weights[i], exponential, problem_.key_dtype);
      if (key > bar_) runners_.push_back({.key = key, .position = first + i});
    }
  }

  /// Later runners lose a tie, so they must beat the last leader.
  void raise_bar() {
    std::nth_element(runners_.begin(), runners_.begin() + wanted_ - 1, runners_.end());
    runners_.resize(wanted_);
    bar_ = runners_.back().key;
  }

  const MultinomialProblem& problem_;
  const RandomKernels& kernels_;
  WeightReader<Real> reader_;
  std::int64_t wanted_;
  std::vector<Runner> runners_;
  Real bar_ = 0;
};

template <class Real>
void draw_rows(const MultinomialProblem& problem, const Context& context) {
  using Runner = typename Leaders<Real>::Runner;
  const RandomKernels& kernels = RandomKernels::of(isa_for(context));
  const Rows& indices = problem.indices;
  Leaders<Real> leaders(problem, kernels);
  WordStream stream(problem.state, kernels);
  for (std::int64_t row = 0; row < indices.count; ++row) {
    const WordStream start = stream;
    const std::span<const Runner> best = leaders.find(row, stream);
    const bool has_tie =
        problem.topk != nullptr && std::ranges::adjacent_find(best, {}, &Runner::key) != best.end();
    if (has_tie || std::ssize(best) < problem.draws()) {
      start.save(problem.state);
      MultinomialProblem alone = problem;
      alone.weights = problem.weights.only(row);
      alone.indices = indices.only(row);
      draw_by_keys(alone, context);
      continue;
    }
    std::int64_t* const own = indices.elements<std::int64_t>() + indices.offset(row);
    for (std::int64_t i = 0; i < problem.draws(); ++i) own[i * indices.step] = best[i].position;
  }
  stream.save(problem.state);
}

}  // namespace

void draw_by_filter(const MultinomialProblem& problem, const Context& context) {
  with_real(problem.dtype, [&]<class Real>(Real) { draw_rows<Real>(problem, context); });
}

}  // namespace gemcut::cpu
