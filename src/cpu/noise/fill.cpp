// Each element takes a fixed number of random words, so each worker can skip to its share of the
// stream. Words are made, turned into numbers and converted a block at a time.

#include "cpu/noise/fill.h"

#include "cpu/noise/vector_kernels.h"
#include "cpu/pointwise/vector_kernels.h"
#include "cpu/random/word_stream.h"

namespace gemcut::cpu {
namespace {

class Filler {
 public:
  Filler(const NoiseProblem& problem, const Context& context)
      : problem_(problem),
        context_(context),
        noise_(NoiseKernels::of(isa_for(context))),
        random_(RandomKernels::of(isa_for(context))),
        map_(MapKernels::of(isa_for(context))) {}

  void operator()(const Uniform& uniform) const {
    with_real(problem_.dtype, [&]<class Real>(const RealKernels<Real>& kernels) {
      const auto low = static_cast<Real>(uniform.low);
      const auto high = static_cast<Real>(uniform.high);
      const bool is_half = size_of(problem_.dtype) == 2;
      // A 16-bit float can round up to the bound from further below.
      const Real bound = is_half ? least_rounded_to(static_cast<float>(high)) : high;
      fill<Real>(sizeof(Real) / 4, {0, problem_.count},
                 [&](const std::uint32_t* words, int count, auto, Real* numbers) {
                   kernels.uniforms(words, count, low, high - low, numbers);
                   if (!uniform.excludes_high || (low == 0 && high == 1 && !is_half)) return;
                   for (int i = 0; i < count; ++i) {
                     const bool is_at_bound = is_half ? numbers[i] >= bound : numbers[i] == bound;
                     numbers[i] = is_at_bound ? low : numbers[i];
                   }
                 });
    });
  }

  void operator()(const Normal& normal) const {
    with_real(problem_.dtype, [&]<class Real>(const RealKernels<Real>& kernels) {
      constexpr int kWords = sizeof(Real) / 4;
      const auto make = [&](const std::uint32_t* words, int count, auto, Real* numbers) {
        kernels.normals(words, count, static_cast<Real>(normal.mean),
                        static_cast<Real>(normal.deviation), numbers);
      };
      const std::int64_t ragged = problem_.count % 16;
      fill<Real>(kWords, {0, problem_.count - ragged}, make);
      // As in stock, the last 16 elements are drawn again. Only 16-bit floats have not yet used
      // words for the elements past the last whole group.
      if (ragged > 0)
        fill<Real>(kWords, {problem_.count - 16, problem_.count}, make,
                   size_of(problem_.dtype) == 2 ? 0 : ragged * kWords);
    });
  }

  void operator()(const Exponential& exponential) const {
    const double scale = 1 / exponential.rate;
    if (problem_.dtype != DType::float64) {
      return fill<float>(2, {0, problem_.count},
                         [&](const std::uint32_t* words, int count, auto, float* numbers) {
                           random_.make_exponentials(words, count, scale, numbers);
                         });
    }
    fill<double>(2, {0, problem_.count},
                 [&](const std::uint32_t* words, int count, auto, double* numbers) {
                   for (int i = 0; i < count; ++i)
                     numbers[i] = scale * exponential_from(words + 2 * i);
                 });
  }

  void operator()(const Integers& integers) const {
    fill<std::int64_t>(integers.is_wide ? 2 : 1, {0, problem_.count},
                       [&](const std::uint32_t* words, int count, auto, std::int64_t* numbers) {
                         noise_.integers(words, count, integers, numbers);
                       });
  }

  void operator()(const Bernoulli& bernoulli) const {
    fill<std::uint8_t>(2, {0, problem_.count},
                       [&](const std::uint32_t* words, int count, auto, std::uint8_t* outcomes) {
                         noise_.doubles.trials(words, count, &bernoulli.probability, 0, outcomes);
                       });
  }

  void operator()(const Bernoullis& bernoullis) const {
    const View& given = bernoullis.probabilities;
    with_real(given.dtype(), [&]<class Real>(const RealKernels<Real>& kernels) {
      const Convert widen = map_.converting(given.dtype(), dtype_of<Real>());
      fill<std::uint8_t>(
          sizeof(Real) / 4, {0, problem_.count},
          [&](const std::uint32_t* words, int count, std::int64_t first, std::uint8_t* outcomes) {
            std::array<Real, kDrawBlock> buffer;
            const void* own =
                static_cast<const std::byte*>(given.data()) + first * size_of(given.dtype());
            if (widen != nullptr) widen(std::exchange(own, buffer.data()), buffer.data(), count);
            if (!kernels.trials(words, count, static_cast<const Real*>(own), 1, outcomes)) {
              throw Error(Error::Kind::out_of_range,
                          "fill_random: a probability is not from 0 to 1");
            }
          });
    });
  }

 private:
  template <class Use>
  void with_real(DType dtype, const Use& use) const {
    dtype == DType::float64 ? use(noise_.doubles) : use(noise_.floats);
  }

  /// The least float that rounds to the same half as this one, by bisection.
  [[nodiscard]] float least_rounded_to(float number) const {
    const auto rounded = [&](float own) {
      return float_from(problem_.dtype, bits_from(problem_.dtype, own));
    };
    double below = number - std::abs(double{number}) - 1;
    double above = number;
    for (int step = 0; step < 200; ++step) {
      const auto middle = static_cast<float>((below + above) / 2);
      if (middle == below || middle == above) break;
      (rounded(middle) == rounded(number) ? above : below) = middle;
    }
    return static_cast<float>(above);
  }

  /// `make(words, count, first element, numbers)` makes a block. `skipped` words come before all.
  template <class Lanes, class Make>
  void fill(int words_each, Range elements, const Make& make, std::int64_t skipped = 0) const {
    constexpr std::int64_t kGrain = 16 << 10;
    const Convert narrow = map_.converting(dtype_of<Lanes>(), problem_.dtype);
    const Workers workers = Workers(context_).at_most(elements.size() / kGrain);
    draw_in_shares(problem_.state, random_, workers, [&](int worker, WordStream& stream) {
      const Range blocks = workers.share(worker, ceil_div(elements.size(), kDrawBlock));
      stream.skip(skipped + blocks.begin * kDrawBlock * words_each);
      alignas(64) std::array<Lanes, kDrawBlock> buffer;
      for (std::int64_t block = blocks.begin; block < blocks.end; ++block) {
        const std::int64_t first = elements.begin + block * kDrawBlock;
        const auto count =
            static_cast<int>(std::min<std::int64_t>(kDrawBlock, elements.end - first));
        void* const to = static_cast<std::byte*>(problem_.output) + first * size_of(problem_.dtype);
        make(stream.next(count * words_each), count, first,
             narrow != nullptr ? buffer.data() : static_cast<Lanes*>(to));
        if (narrow != nullptr) narrow(buffer.data(), to, count);
      }
    });
  }

  const NoiseProblem& problem_;
  const Context& context_;
  const NoiseKernels& noise_;
  const RandomKernels& random_;
  const MapKernels& map_;
};

}  // namespace

void fill_with_noise(const NoiseProblem& problem, const Context& context) {
  std::visit(Filler(problem, context), problem.distribution);
}

}  // namespace gemcut::cpu
