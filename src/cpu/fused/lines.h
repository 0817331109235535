// The skeleton of the operators that work row by row. It brings each operand's row into a line of
// float32, so their kernels know no dtype and no stride, and an output may be an input.
#pragma once

#include <array>
#include <functional>

#include "gemcut/context.h"
#include "gemcut/view.h"

namespace gemcut::cpu {

inline constexpr int kLineInputs = 4;
inline constexpr int kLineOperands = kLineInputs + 2;

/// Null stands for an operand that the call doesn't have. The first input is always there. Each
/// other view differs from its sizes only in the last one, or is one vector for all rows.
struct LineOperands {
  std::array<const View*, kLineInputs> inputs;
  std::array<const View*, kLineOperands - kLineInputs> outputs;
};

struct Lines {
  std::array<const float*, kLineInputs> inputs;
  std::array<float*, kLineOperands - kLineInputs> outputs;
};

void for_each_line(const LineOperands& operands, const Context& context,
                   const std::function<void(const Lines&)>& work);

}  // namespace gemcut::cpu
