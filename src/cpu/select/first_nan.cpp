// Medians of rows that mostly have a NaN, which is then the answer. A row without one is selected
// from alone.

#include "cpu/first_nan.h"

#include "cpu/select/variants.h"
#include "cpu/workers.h"

namespace gemcut::cpu {
namespace {

void select_from_row(const SelectProblem& problem, std::int64_t row, const Context& context) {
  SelectProblem own = problem;
  own.question.skips_nan = true;  // So that it doesn't come here again.
  for (Rows* const operand : {&own.keys, &own.values, &own.indices}) {
    if (*operand) *operand = operand->only(row);
  }
  run_best_variant(own, context);
}

}  // namespace

bool fits_first_nan(const SelectProblem& problem) {
  const Question& question = problem.question;
  return question.kind == Question::Kind::median && question.heeds_nan() && !question.skips_nan;
}

bool suits_first_nan(const SelectProblem& problem) {
  return has_early_nans(problem.keys, problem.keys.length, problem.codec);
}

void select_first_nans(const SelectProblem& problem, const Context& context) {
  constexpr std::int64_t kRowGrain = 128;
  const Rows& keys = problem.keys;
  const Workers workers = Workers(context).at_most(keys.count / kRowGrain);
  Context alone = context;
  if (workers.size() > 1) alone.threads = 1;
  workers.run([&](int worker) {
    with_width(keys.width, [&]<class Bits>(Bits) {
      const auto answer = [&](std::int64_t row, const Bits* elements, std::int64_t position) {
        if (position == keys.length) return select_from_row(problem, row, alone);
        Answers<Bits>(problem, row).write(0, {elements[position * keys.step], position});
      };
      for_each_first_nan<Bits>(keys, workers.share(worker, keys.count), problem.codec, answer);
    });
  });
}

}  // namespace gemcut::cpu
