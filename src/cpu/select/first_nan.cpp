// Medians of rows that mostly have a NaN, which is then the answer. A row without one is selected
// from alone.

#include "cpu/first_nan.h"

#include "cpu/select/variants.h"
#include "cpu/workers.h"

namespace gemcut::cpu {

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
  Dealer rows(keys.count, workers);
  workers.run([&](int worker) {
    with_width(keys.width, [&]<class Bits>(Bits) {
      rows.drain(worker, [&](std::int64_t row) {
        prefetch_row_after<Bits>(keys, row);
        const Bits* const elements = keys.elements<Bits>() + keys.offset(row);
        const std::int64_t position = first_nan(elements, keys.step, keys.length, problem.codec);
        if (position < keys.length) {
          return Answers<Bits>(problem, row).write(0, {elements[position * keys.step], position});
        }
        SelectProblem own = problem;
        own.question.skips_nan = true;  // So that it doesn't come here again.
        for (Rows* const operand : {&own.keys, &own.values, &own.indices}) {
          if (*operand) *operand = operand->only(row);
        }
        run_best_variant(own, alone);
      });
    });
  });
}

}  // namespace gemcut::cpu
