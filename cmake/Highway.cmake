# Finds Highway's headers, 1.2 or later, and defines gemcut_highway. No Highway library is linked.

set(GEMCUT_HIGHWAY_DIR "$ENV{GEMCUT_HIGHWAY_DIR}" CACHE PATH "The folder that holds hwy/highway.h")
set(highway_version 1.4.0)
set(highway_sha256 e72241ac9524bb653ae52ced768b508045d4438726a303f10181a38f764a453c)
set(highway_download "${PROJECT_BINARY_DIR}/highway")

function(is_recent_highway result folder)
  set(${result} FALSE PARENT_SCOPE)
  if(EXISTS "${folder}/hwy/contrib/sort/vqsort-inl.h")
    file(STRINGS "${folder}/hwy/base.h" version REGEX "^#define HWY_(MAJOR|MINOR) ")
    string(REGEX MATCHALL "[0-9]+" version "${version}")
    list(JOIN version . version)
    if(version VERSION_GREATER_EQUAL 1.2)
      set(${result} TRUE PARENT_SCOPE)
    endif()
  endif()
endfunction()

macro(find_highway)
  find_path(highway_include hwy/highway.h NO_CACHE VALIDATOR is_recent_highway
    HINTS "${GEMCUT_HIGHWAY_DIR}" "${PROJECT_SOURCE_DIR}/.deps/highway" ENV CONDA_PREFIX
    PATHS "${highway_download}" "${highway_download}/highway-${highway_version}"
    PATH_SUFFIXES include
    NO_CMAKE_FIND_ROOT_PATH)
endmacro()

find_highway()

find_program(GEMCUT_MICROMAMBA micromamba)
if(NOT highway_include AND GEMCUT_MICROMAMBA)
  message(STATUS "Getting Highway ${highway_version} from conda-forge")
  execute_process(COMMAND "${GEMCUT_MICROMAMBA}" create --yes --quiet --no-deps
    --prefix "${highway_download}" --channel conda-forge "libhwy=${highway_version}")
  find_highway()
endif()

if(NOT highway_include)
  message(STATUS "Downloading Highway ${highway_version}")
  set(archive "${PROJECT_BINARY_DIR}/highway.tar.gz")
  # EXPECTED_HASH would make a failed download fatal, and hide the advice below.
  file(DOWNLOAD "https://github.com/google/highway/archive/refs/tags/${highway_version}.tar.gz"
    "${archive}" STATUS ignored TIMEOUT 120)
  file(SHA256 "${archive}" actual_sha256)
  if(actual_sha256 STREQUAL highway_sha256)
    file(ARCHIVE_EXTRACT INPUT "${archive}" DESTINATION "${highway_download}")
    find_highway()
  endif()
endif()

if(NOT highway_include)
  message(FATAL_ERROR "gemcut needs Highway 1.2 or later, and could not download it. Set "
    "GEMCUT_HIGHWAY_DIR to the folder that holds hwy/highway.h, or install libhwy-dev "
    "(Debian 13) or libhwy (conda-forge), or put micromamba on PATH.")
endif()
message(STATUS "Highway: ${highway_include}")

add_library(gemcut_highway INTERFACE)
target_include_directories(gemcut_highway SYSTEM INTERFACE "${highway_include}")
target_compile_definitions(gemcut_highway INTERFACE
  HWY_HEADER_ONLY HWY_STATIC_DEFINE VQSORT_ONLY_STATIC=1)
