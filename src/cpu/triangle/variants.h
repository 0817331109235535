#pragma once

#include "core/variant.h"
#include "problems/triangle.h"

namespace gemcut::cpu {

Variants<TriangleProblem> triangle_variants();

/// Any layout.
void keep_by_lines(const TriangleProblem& problem, const Context& context);

/// An input that lies in another order than the output.
void keep_by_transposing(const TriangleProblem& problem, const Context& context);

}  // namespace gemcut::cpu
