#pragma once

#include "core/variant.h"
#include "problems/scan.h"

namespace gemcut::cuda {

void scan_integers(const RunningProblem& problem, int least_pieces, const Context& context);
void scan_in_trees(const RunningProblem& problem, const Context& context);
void scan_in_order(const RunningProblem& problem, const Context& context);

}  // namespace gemcut::cuda
