cmake_minimum_required(VERSION 3.25)
project(gemcut VERSION 0.1.0 LANGUAGES CXX)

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

include(cmake/Cuda.cmake)
include(cmake/Highway.cmake)
find_package(Threads REQUIRED)

# Designated initialisers leave members to their defaults on purpose.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wno-missing-field-initializers>")
if(GEMCUT_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -g1 -O1)
  add_link_options(-fsanitize=address,undefined)
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/core/*.cpp src/problems/*.cpp src/cpu/*.cpp src/ops/*.cpp)
if(gemcut_has_cuda)
  file(GLOB_RECURSE cuda_sources CONFIGURE_DEPENDS src/cuda/*.cpp src/cuda/*.cu)
endif()
add_library(gemcut SHARED ${sources} ${cuda_sources})
add_library(gemcut::gemcut ALIAS gemcut)
target_compile_features(gemcut PUBLIC cxx_std_20)
target_include_directories(gemcut
  PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>" $<INSTALL_INTERFACE:include>
  PRIVATE src)
target_compile_definitions(gemcut PRIVATE
  GEMCUT_HAS_CUDA=${gemcut_has_cuda} GEMCUT_CUDA_BUILD="${gemcut_cuda_build}")
if(GEMCUT_SANITIZE)  # Watching the scope of every vector makes unrolled kernels take minutes to compile.
  target_compile_options(gemcut PRIVATE -fno-sanitize-address-use-after-scope)
endif()
target_link_libraries(gemcut PRIVATE gemcut_highway Threads::Threads)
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
