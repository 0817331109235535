#pragma once
#include <cstdlib>
namespace gemcut::cuda {
inline int knob(const char* name, int absent) {
  const char* text = std::getenv(name);
  return text ? std::atoi(text) : absent;
}
}  // namespace gemcut::cuda
