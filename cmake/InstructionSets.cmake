# Sets gemcut_only_isa: empty, or the one instruction set that the CPU kernels are compiled for.

option(GEMCUT_NATIVE_ISA "Compile the CPU kernels for this machine's instruction set alone" OFF)
set(gemcut_only_isa "")

if(GEMCUT_NATIVE_ISA AND CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  try_run(widest is_compiled
    SOURCE_FROM_CONTENT widest.cpp [[
      #include "cpu/processor.h"
      int main() { return static_cast<int>(gemcut::cpu::widest_in_processor()); }]]
    CMAKE_FLAGS "-DINCLUDE_DIRECTORIES=${PROJECT_SOURCE_DIR}/src;${PROJECT_SOURCE_DIR}/include"
    NO_CACHE)
  set(isa_names baseline avx2 avx512)
  list(GET isa_names ${widest} gemcut_only_isa)
  message(STATUS "CPU kernels: ${gemcut_only_isa} alone")
endif()

# A header, so that only the files with vector code are compiled again when this changes.
foreach(isa avx2 avx512)
  string(TOUPPER "GEMCUT_BUILDS_${isa}" builds)
  if(gemcut_only_isa MATCHES "^(${isa})?$")
    set(${builds} ON)
  endif()
endforeach()
file(CONFIGURE OUTPUT generated/built_isas.h CONTENT [[
#pragma once
#define GEMCUT_ONLY_ISA "@gemcut_only_isa@"
#cmakedefine01 GEMCUT_BUILDS_AVX2
#cmakedefine01 GEMCUT_BUILDS_AVX512
]])
