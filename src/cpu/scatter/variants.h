#pragma once

#include "core/variant.h"
#include "problems/scatter.h"

namespace gemcut::cpu {

void begin_in_shares(const StartProblem& problem, const Context& context);

/// How many workers the updates can keep busy.
int useful_workers(const ScatterProblem& problem);

/// The axis whose elements each have a stretch of the output to themselves, or -1.
int slab_axis(const ScatterProblem& problem);
void scatter_by_slabs(const ScatterProblem& problem, const Context& context);

/// How many workers can each take some cache lines of every item, or of another axis.
std::int64_t column_shares(const ScatterProblem& problem);
void scatter_by_columns(const ScatterProblem& problem, const Context& context);

/// Any problem, by one worker.
void scatter_alone(const ScatterProblem& problem, const Context& context);
/// Any problem.
void scatter_by_ranges(const ScatterProblem& problem, const Context& context);
/// Narrow items along one axis, within 4 GiB, and no sums in float32.
bool fits_lists(const ScatterProblem& problem);
void scatter_by_lists(const ScatterProblem& problem, const Context& context);

void reduce_segments(const SegmentProblem& problem, const Context& context);
void write_one_hot(const OneHotProblem& problem, const Context& context);

}  // namespace gemcut::cpu
