// Top-k for a small k, in one read and with no subsample. The row is cut into heats of consecutive
// elements. Only the k heats with the best winners can hold any of the best k elements, and finding
// those heats is a smaller top-k. Ties go to the earlier heat, so the result is the stable one.

#include <numeric>

#include "cpu/select/row_tools.h"
#include "cpu/select/vector_kernels.h"

namespace gemcut::cpu {
namespace {

/// Longer heats would save little more, and cost more to read again.
constexpr int kMaxHeat = 256;

bool is_worth_heats(std::int64_t size, std::int64_t k) { return size >= 2 * kMinHeat * k; }

/// Writes the indices of the first `k` elements, in order.
template <class Bits>
void find_leading(std::span<const Bits> elements, const KeyCodec& codec, std::int64_t k,
                  const Workers& workers, const Context& context, std::uint32_t* leading) {
  using Key = KeyOf<Bits>;
  const std::int64_t size = std::ssize(elements);
  if (!is_worth_heats(size, k) || size <= 64) {
    const Order order(elements, codec, workers, context);
    for (std::int64_t rank = 0; rank < k; ++rank)
      leading[rank] = static_cast<std::uint32_t>(order[rank]);
    return;
  }

  const SelectKernels<Bits>& kernels = SelectKernels<Bits>::of(codec, isa_for(context));
  // About twice the root of size / k, which balances the winners against the heats read again.
  const int heat = std::clamp(1 << std::min(bit_width(size / k) / 2 + 1, 16), kMinHeat, kMaxHeat);
  const std::int64_t heats = ceil_div(size, heat);
  const Buffer<Key> winners(workers, heats);
  const Workers readers = workers.at_most(size / kSelectGrain);
  readers.run([&](int worker) {
    const Range share = readers.share(worker, heats);
    const std::int64_t begin = share.begin * heat;
    kernels.heat_winners(elements.subspan(begin, std::min(share.end * heat, size) - begin), codec,
                         heat, &winners[share.begin]);
  });

  const Buffer<std::uint32_t> best(workers, k);
  using KeyBits = std::make_unsigned_t<Key>;
  static const KeyCodec kKeyCodec = KeyCodec::of(dtype_of<Key>(), false);
  find_leading<KeyBits>(
      {reinterpret_cast<const KeyBits*>(winners.data()), static_cast<std::size_t>(heats)},
      kKeyCodec, k, workers, context, best.data());

  const Key limit = winners[best[k - 1]];
  IntegerKernels<Word>::of(isa_for(context))
      .sort({reinterpret_cast<Word*>(best.data()), static_cast<std::size_t>(k)});

  const Buffer<Bits> candidates(workers, k * heat);
  const Buffer<std::uint32_t> indices(workers, k * heat);
  const std::uint32_t count =
      kernels.collect_heats(elements, codec, heat, best.first(k), limit,
                            {.elements = candidates.data(), .indices = indices.data()});
  if (count < k) return std::iota(leading, leading + k, 0);  // Another thread has changed the row.
  const Order order(candidates.first(count), codec, workers, context);
  for (std::int64_t rank = 0; rank < k; ++rank) leading[rank] = indices[order[rank]];
}

}  // namespace

bool fits_tournament(const SelectProblem& problem) {
  return problem.question.kind == Question::Kind::leading &&
         problem.keys.length < Subsampling::kMaxLength &&
         is_worth_heats(problem.keys.length, problem.question.answers);
}

void select_by_tournament(const SelectProblem& problem, const Context& context) {
  const std::int64_t k = problem.question.answers;
  with_width(problem.keys.width, [&]<class Bits>(Bits) {
    for_each_row<Bits>(
        problem, context, kSelectGrain,
        [&](std::span<const Bits> row, const Answers<Bits>& answers, const Workers& team) {
          const Buffer<std::uint32_t> leading(team, k);
          find_leading(row, problem.codec, k, team, context, leading.data());
          write_leading(answers, k, team, [&](std::int64_t rank) {
            return Found<Bits>{.element = row[leading[rank]], .position = leading[rank]};
          });
        });
  });
}

}  // namespace gemcut::cpu
