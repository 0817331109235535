#pragma once

#include <string>

#include "gemcut/context.h"
#include "gemcut/detail/machine.h"

namespace gemcut::cpu {

using detail::Isa;

/// The instruction set for one call.
Isa isa_for(const Context& context);

std::string describe_build();

/// Its model, and the instruction set in use.
std::string describe_processor();

}  // namespace gemcut::cpu
