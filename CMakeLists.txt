cmake_minimum_required(VERSION 3.25)
project(gemcut VERSION 0.2.0 LANGUAGES CXX)

option(GEMCUT_PYTHON "Build the Python module for arrays; needs nanobind" OFF)
option(GEMCUT_TESTS "Build the C++ tests" OFF)
option(GEMCUT_BENCHMARKS "Build the C++ benchmarks" OFF)
option(GEMCUT_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

find_program(GEMCUT_CCACHE ccache)
if(GEMCUT_CCACHE AND NOT DEFINED CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER "${GEMCUT_CCACHE}")
  set(CMAKE_CUDA_COMPILER_LAUNCHER "${GEMCUT_CCACHE}")
endif()
# By default, ccache keeps nothing that was compiled with a precompiled header.
if(CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_DISABLE_PRECOMPILE_HEADERS ON)
endif()

include(cmake/Cuda.cmake)
include(cmake/Families.cmake)
include(cmake/Highway.cmake)
include(cmake/InstructionSets.cmake)
find_package(Threads REQUIRED)

# Designated initialisers leave members to their defaults on purpose.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wno-missing-field-initializers>")
# GCC would clear and copy every view with `rep` instructions, which take three times as long.
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64"
   AND NOT CMAKE_EXPORT_COMPILE_COMMANDS)  # clang-tidy reads those, and lacks the option.
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-mstringop-strategy=libcall>)
endif()
if(GEMCUT_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -g1 -O1)
  add_link_options(-fsanitize=address,undefined)
endif()

file(GLOB_RECURSE shared_sources CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}" src/*.cpp src/*.cu)
if(NOT gemcut_has_cuda)
  list(FILTER shared_sources EXCLUDE REGEX "^src/cuda/")
endif()

gemcut_family(sort)
gemcut_family(select NEEDS sort)
gemcut_family(extrema)
gemcut_family(triangle)
gemcut_family(sets NEEDS sort)
gemcut_family(random NEEDS sort select extrema sets)
gemcut_family(sample)
gemcut_family(index)
gemcut_family(mask)
gemcut_family(scatter NEEDS sort)
gemcut_family(pointwise)
gemcut_family(layout NEEDS pointwise)
gemcut_family(scan NEEDS pointwise)
gemcut_family(count NEEDS pointwise)
gemcut_family(noise NEEDS pointwise random sort select extrema sets)
gemcut_family(memory)
gemcut_family(reduce NEEDS pointwise)
gemcut_family(activation NEEDS reduce pointwise)
gemcut_family(normalize NEEDS activation reduce pointwise)
gemcut_family(product NEEDS pointwise)
gemcut_family(fused NEEDS product layout pointwise)
gemcut_family(models NEEDS fused product layout pointwise)

# The Python module calls these, and the family `models`.
set(array_families sort select extrema triangle sets random sample)
if(GEMCUT_PYTHON)
  gemcut_choose_families(${array_families} models)
else()
  gemcut_choose_families()
endif()

add_library(gemcut SHARED)
add_library(gemcut::gemcut ALIAS gemcut)
target_compile_features(gemcut PUBLIC cxx_std_20)
target_include_directories(gemcut
  PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>" $<INSTALL_INTERFACE:include>)
target_link_libraries(gemcut PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
set(standard_headers "${PROJECT_SOURCE_DIR}/cmake/standard_headers.h")
foreach(part shared ${built_families})
  add_library(gemcut_${part} OBJECT ${${part}_sources})
  set_target_properties(gemcut_${part} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_include_directories(gemcut_${part} PRIVATE include src "${PROJECT_BINARY_DIR}/generated")
  target_compile_definitions(gemcut_${part} PRIVATE GEMCUT_HAS_CUDA=${gemcut_has_cuda})
  target_link_libraries(gemcut_${part} PRIVATE gemcut_highway)
  if(GEMCUT_SANITIZE)  # Watching the scope of every vector makes unrolled kernels take minutes to compile.
    target_compile_options(gemcut_${part} PRIVATE -fno-sanitize-address-use-after-scope)
  endif()
  if(part STREQUAL "shared")
    target_precompile_headers(gemcut_shared PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${standard_headers}>")
  elseif(NOT CMAKE_DISABLE_PRECOMPILE_HEADERS)
    target_precompile_headers(gemcut_${part} REUSE_FROM gemcut_shared)
  endif()
  target_sources(gemcut PRIVATE $<TARGET_OBJECTS:gemcut_${part}>)
endforeach()
list(JOIN built_families " " family_names)
set_source_files_properties(src/ops/describe.cpp PROPERTIES COMPILE_DEFINITIONS
  "GEMCUT_CUDA_BUILD=\"${gemcut_cuda_build}\";GEMCUT_FAMILIES=\"${family_names}\"")
# Bits depend on which products are fused with their sums, so the compiler may not choose.
# The other two change no result, and let it make vectors of roots and roundings.
set_source_files_properties(
  src/cpu/count/vector_kernels.cpp src/cpu/noise/vector_kernels.cpp src/cpu/pointwise/vector_kernels.cpp
  src/cpu/scatter/vector_kernels.cpp src/cpu/reduce/vector_kernels.cpp src/cpu/product/blocks.cpp
  src/cpu/fused/vector_kernels.cpp src/cpu/activation/vector_kernels.cpp
  PROPERTIES COMPILE_OPTIONS "-ffp-contract=off;-fno-math-errno;-fno-trapping-math"
  SKIP_PRECOMPILE_HEADERS ON)
# Hiding the static CUDA runtime keeps it apart from the one that PyTorch loads.
target_link_options(gemcut PRIVATE LINKER:--exclude-libs,ALL
  $<$<NOT:$<BOOL:${GEMCUT_SANITIZE}>>:LINKER:-z,defs>)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(gemcutConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(TARGETS gemcut EXPORT gemcut LIBRARY DESTINATION lib)
install(DIRECTORY include/gemcut DESTINATION include)
install(EXPORT gemcut FILE gemcutConfig.cmake NAMESPACE gemcut:: DESTINATION lib/cmake/gemcut)
install(FILES "${PROJECT_BINARY_DIR}/gemcutConfigVersion.cmake" DESTINATION lib/cmake/gemcut)
install(DIRECTORY bindings/torch DESTINATION share/gemcut)

if(GEMCUT_PYTHON)
  add_subdirectory(bindings/dlpack)
endif()
if(GEMCUT_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
endif()
if(GEMCUT_BENCHMARKS)
  add_subdirectory(benchmarks)
endif()
