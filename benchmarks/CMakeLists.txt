find_package(benchmark REQUIRED)

add_executable(gemcut_race race_vqsort.cpp tuning_lookup.cpp)
target_link_libraries(gemcut_race PRIVATE gemcut gemcut_highway benchmark::benchmark_main)
# VQSort is compiled for one instruction set, so give it the best that gemcut will use.
set(GEMCUT_BENCHMARK_ARCH native CACHE STRING "The -march of the VQSort that gemcut races")
set_source_files_properties(race_vqsort.cpp PROPERTIES COMPILE_OPTIONS -march=${GEMCUT_BENCHMARK_ARCH})
if(gemcut_has_cuda)
  target_sources(gemcut_race PRIVATE race_cub.cu)
endif()
