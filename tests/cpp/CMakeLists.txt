find_package(GTest REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(gemcut_tests ${sources})
target_link_libraries(gemcut_tests PRIVATE gemcut GTest::gtest_main)
target_compile_definitions(gemcut_tests PRIVATE GEMCUT_HAS_CUDA=${gemcut_has_cuda})
if(gemcut_has_cuda)
  find_package(CUDAToolkit REQUIRED)
  target_link_libraries(gemcut_tests PRIVATE CUDA::cudart_static)
endif()

add_test(NAME core COMMAND gemcut_tests --gtest_brief=1)
