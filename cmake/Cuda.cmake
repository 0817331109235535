# Turns CUDA on if a recent nvcc is found, and sets gemcut_has_cuda and gemcut_cuda_build.

set(GEMCUT_CUDA AUTO CACHE STRING "Build the CUDA kernels: ON, OFF, or AUTO if nvcc is found")
set(gemcut_has_cuda 0)
set(gemcut_cuda_build "not built")

if(GEMCUT_CUDA)
  include(CheckLanguage)
  check_language(CUDA)
  if(CMAKE_CUDA_COMPILER)
    if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
      set(CMAKE_CUDA_ARCHITECTURES 80-real 90)  # 90 includes PTX, for later chips.
    endif()
    enable_language(CUDA)
  endif()
  if(CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 12.4)
    set(gemcut_has_cuda 1)
    list(JOIN CMAKE_CUDA_ARCHITECTURES " " architectures)
    set(gemcut_cuda_build "nvcc ${CMAKE_CUDA_COMPILER_VERSION}, architectures ${architectures}")
    set(CMAKE_CUDA_STANDARD 20)
    if(CMAKE_VERSION VERSION_LESS 3.25.2)  # Debian 12's, which doesn't know that nvcc has C++20.
      add_compile_options($<$<COMPILE_LANGUAGE:CUDA>:-std=c++20>)
    endif()
    set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
    set(CMAKE_CUDA_RUNTIME_LIBRARY Static)  # So that the library loads where there is no driver.
  elseif(NOT GEMCUT_CUDA STREQUAL "AUTO")
    message(FATAL_ERROR "GEMCUT_CUDA is ON, but nvcc 12.4 or later was not found.")
  endif()
endif()
message(STATUS "CUDA kernels: ${gemcut_cuda_build}")
