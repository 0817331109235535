// amax of contiguous float32 rows, in Arm's own instructions. FMAX passes NaNs on and puts +0 above
// -0, so each vector costs one instruction where the portable kernel needs several.
#pragma once

#ifdef __aarch64__
#include <arm_neon.h>

#include <cmath>
#include <limits>

#include "cpu/workers.h"
#include "problems/extrema.h"

namespace gemcut::cpu::neon_amax {

/// Elements in the four vectors that are in flight at a time.
inline constexpr std::int64_t kStride = 16;
/// Elements that make a thread worth waking.
inline constexpr std::int64_t kGrain = 24 << 10;

inline bool supports(const ExtremaProblem& problem) {
  const Rows& rows = problem.input.rows;
  return problem.extreme.dtype == DType::float32 && !problem.extreme.is_least && !problem.indices &&
         !problem.opposite_values && problem.input.segments.count == 1 && rows.step == 1 &&
         rows.length >= kStride;
}

/// It doesn't cut a row, so longer ones are left to a kernel that can share them among threads.
inline bool suits(const ExtremaProblem& problem) { return problem.input.rows.length <= kGrain; }

inline float greatest_in(const float* row, std::int64_t length) {
  float32x4x4_t best = vld1q_f32_x4(row + length - kStride);  // May overlap the loop's last.
  for (std::int64_t i = 0; i + kStride < length; i += kStride) {
    const float32x4x4_t next = vld1q_f32_x4(row + i);
    for (int k = 0; k < 4; ++k) best.val[k] = vmaxq_f32(best.val[k], next.val[k]);
  }
  const float greatest = vmaxvq_f32(
      vmaxq_f32(vmaxq_f32(best.val[0], best.val[1]), vmaxq_f32(best.val[2], best.val[3])));
  return std::isnan(greatest) ? std::numeric_limits<float>::quiet_NaN() : greatest;
}

inline void run(const ExtremaProblem& problem, const Context& context) {
  const Rows& rows = problem.input.rows;
  const Workers workers =
      Workers(context).at_most(std::min(rows.count, rows.count * rows.length / kGrain));
  workers.run([&](int worker) {
    const Range share = workers.share(worker, rows.count);
    for (std::int64_t row = share.begin; row < share.end; ++row) {
      problem.values.elements<float>()[problem.values.offset(row)] =
          greatest_in(rows.elements<const float>() + rows.offset(row), rows.length);
    }
  });
}

}  // namespace gemcut::cpu::neon_amax
#endif
