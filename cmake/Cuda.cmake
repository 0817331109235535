# Turns CUDA on if a recent nvcc is found, and sets gemcut_has_cuda and gemcut_cuda_build.

set(GEMCUT_CUDA AUTO CACHE STRING
  "Build the CUDA kernels: ON, OFF, AUTO if nvcc is found, or NATIVE for this machine's GPUs alone")
set(gemcut_has_cuda 0)
set(gemcut_cuda_build "not built")

execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
  OUTPUT_VARIABLE capabilities ERROR_QUIET)
string(REPLACE "." "" capabilities "${capabilities}")
string(REGEX MATCHALL "[0-9]+" local_architectures "${capabilities}")
list(FILTER local_architectures INCLUDE REGEX "^([89].|1..)$")

if(GEMCUT_CUDA AND (local_architectures OR NOT GEMCUT_CUDA STREQUAL "NATIVE"))
  include(CheckLanguage)
  check_language(CUDA)
  if(CMAKE_CUDA_COMPILER)
    if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
      # A chip with no machine code of its own compiles PTX in its first calls, for many seconds.
      execute_process(COMMAND "${CMAKE_CUDA_COMPILER}" --list-gpu-code OUTPUT_VARIABLE known_chips)
      set(CMAKE_CUDA_ARCHITECTURES "")
      foreach(chip IN LISTS local_architectures)
        if(known_chips MATCHES "sm_${chip}\n" AND (GEMCUT_CUDA STREQUAL "NATIVE" OR chip GREATER 90))
          list(APPEND CMAKE_CUDA_ARCHITECTURES ${chip}-real)
        endif()
      endforeach()
      if(NOT GEMCUT_CUDA STREQUAL "NATIVE" OR NOT CMAKE_CUDA_ARCHITECTURES)
        list(PREPEND CMAKE_CUDA_ARCHITECTURES 80-real 90)  # 90 includes PTX, for later chips.
      endif()
      list(REMOVE_DUPLICATES CMAKE_CUDA_ARCHITECTURES)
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
  elseif(NOT GEMCUT_CUDA MATCHES "^(AUTO|NATIVE)$")
    message(FATAL_ERROR "GEMCUT_CUDA is ON, but nvcc 12.4 or later was not found.")
  endif()
endif()
message(STATUS "CUDA kernels: ${gemcut_cuda_build}")
