find_package(GTest QUIET)
if(NOT GTest_FOUND)
  # A cross build can't use the system's library, but it can use its sources.
  find_path(FETCHCONTENT_SOURCE_DIR_GOOGLETEST googletest/src/gtest-all.cc /usr/src/googletest
    NO_CMAKE_FIND_ROOT_PATH NO_CACHE)
  if(NOT FETCHCONTENT_SOURCE_DIR_GOOGLETEST)
    message(STATUS "Downloading GoogleTest. If that fails, install it (Debian: libgtest-dev).")
  endif()
  include(FetchContent)
  set(INSTALL_GTEST OFF)
  set(BUILD_GMOCK OFF)
  FetchContent_Declare(googletest SYSTEM
    GIT_REPOSITORY https://github.com/google/googletest.git GIT_TAG v1.15.2 GIT_SHALLOW ON)
  FetchContent_MakeAvailable(googletest)
  set_target_properties(gtest gtest_main PROPERTIES COMPILE_WARNING_AS_ERROR OFF)
endif()

# A test's file begins with its family's name. The others call the array functions' families.
file(GLOB sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" *.cpp)
foreach(family IN LISTS all_families)
  if(NOT family IN_LIST chosen_families)
    list(FILTER sources EXCLUDE REGEX "^${family}_")
  endif()
endforeach()
foreach(family IN LISTS array_families)
  if(NOT family IN_LIST chosen_families)
    list(FILTER sources EXCLUDE REGEX "^(arguments|changing|context|tuning)_")
  endif()
endforeach()
add_executable(gemcut_tests ${sources})
target_link_libraries(gemcut_tests PRIVATE gemcut GTest::gtest_main)
target_compile_definitions(gemcut_tests PRIVATE GEMCUT_HAS_CUDA=${gemcut_has_cuda})
target_precompile_headers(gemcut_tests PRIVATE "${standard_headers}" <gtest/gtest.h>)
target_compile_options(gemcut_tests PRIVATE -O1)  # Half the time to compile, and little more to run.
if(GEMCUT_SANITIZE)  # The library is what is checked, and the references would take most of the time.
  target_compile_options(gemcut_tests PRIVATE -fno-sanitize=all)
endif()
if(gemcut_has_cuda)
  find_package(CUDAToolkit REQUIRED)
  target_link_libraries(gemcut_tests PRIVATE CUDA::cudart_static)
endif()

add_test(NAME core COMMAND gemcut_tests --gtest_brief=1)
