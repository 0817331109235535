// Sums of short rows of floats, in stock's order. Stock's time goes to setting up each row, which
// these loops avoid. 16-byte vectors keep up with memory, so they are compiled for one instruction
// set only.

#include "problems/short_sums.h"

#include <array>
#include <utility>

#include "core/variant.h"
#include "cpu/highway_targets.h"
#include "cpu/workers.h"
// Highway must be included after our choice of targets.
#include <hwy/highway.h>

namespace gemcut::cpu {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
constexpr int kLanes = detail::kSumVectorBytes / sizeof(T);

/// Stock starts each chain from zero. That shows only in the sign of a sum of zeros.
template <class Load>
HWY_INLINE auto add_in_chains(int count, const Load& load) {
  auto first = load(0);
  if (count < 4) {
    for (int i = 1; i < count; ++i) first += load(i);
    return first;
  }
  std::array others{load(1), load(2), load(3)};
  int done = 4;
  for (; done + 4 <= count; done += 4) {
    first += load(done);
    for (int chain = 0; chain < 3; ++chain) others[chain] += load(done + 1 + chain);
  }
  for (; done < count; ++done) first += load(done);
  return first + others[0] + others[1] + others[2];
}

template <class T>
using AddRows = void (*)(const T* row, int length, std::int64_t rows, T* sums);

template <class T, int Length>
void add_elements(const T* row, int /*length*/, std::int64_t rows, T* __restrict sums) {
  for (std::int64_t i = 0; i < rows; ++i)
    sums[i] = add_in_chains(Length, [&](int at) { return row[i * Length + at]; }) + T{0};
}

/// `Vectors` is the number of vectors in a row, or 0 if that is known only at run time.
template <class T, int Vectors>
void add_vectors(const T* row, int length, std::int64_t rows, T* sums) {
  const hn::Full128<T> d;
  constexpr int kPart = 16 / sizeof(T);
  const int vectors = Vectors != 0 ? Vectors : length / kLanes<T>;
  for (std::int64_t i = 0; i < rows; ++i, row += length) {
    T sum = 0;
    for (int at = vectors * kLanes<T>; at < length; ++at) sum += row[at];
#pragma GCC unroll 2
    for (int part = 0; part < kLanes<T>; part += kPart) {
      std::array<T, kPart> lanes;
      const auto load = [&](int at) { return hn::LoadU(d, row + at * kLanes<T> + part); };
      hn::StoreU(add_in_chains(vectors, load), d, lanes.data());
      for (const T lane : lanes) sum += lane;
    }
    sums[i] = sum;
  }
}

template <class T>
AddRows<T> kernel_for(int length) {
  constexpr auto kByLength = []<int... Lengths>(std::integer_sequence<int, Lengths...>) {
    return std::array<AddRows<T>, kLanes<T>>{add_elements<T, std::max(Lengths, 2)>...};
  }(std::make_integer_sequence<int, kLanes<T>>());
  constexpr std::array<AddRows<T>, 5> kByVectors{add_vectors<T, 0>, add_vectors<T, 1>,
                                                 add_vectors<T, 2>, add_vectors<T, 3>,
                                                 add_vectors<T, 4>};
  const int vectors = length / kLanes<T>;
  return vectors == 0 ? kByLength.at(length) : kByVectors.at(vectors <= 4 ? vectors : 0);
}

template <class T>
void add_rows_of(const ShortSumProblem& problem, const Context& context) {
  constexpr std::int64_t kGrain = 16 << 10;
  const Workers workers = Workers(context).at_most(problem.rows * problem.length / kGrain);
  const AddRows<T> add = kernel_for<T>(problem.length);
  workers.run([&](int worker) {
    const Range own = workers.share(worker, problem.rows);
    add(static_cast<const T*>(problem.input) + own.begin * problem.length, problem.length,
        own.size(), static_cast<T*>(problem.output) + own.begin);
  });
}

void add_rows(const ShortSumProblem& problem, const Context& context) {
  (problem.dtype == DType::float32 ? add_rows_of<float> : add_rows_of<double>)(problem, context);
}

constexpr auto kVariants =
    std::to_array<Variant<ShortSumProblem>>({{.name = "rows", .run = add_rows}});

}  // namespace

template <>
Variants<ShortSumProblem> variants() {
  return kVariants;
}

}  // namespace gemcut::cpu
