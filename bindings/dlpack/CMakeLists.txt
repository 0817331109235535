find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module
  OPTIONAL_COMPONENTS Development.SABIModule)
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

# From Python 3.12 on, one build serves all later versions.
nanobind_add_module(native STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN gemcut module.cpp)
target_link_libraries(native PRIVATE gemcut Threads::Threads)
set_target_properties(native PROPERTIES INSTALL_RPATH "$ORIGIN/../lib")
# A RUNPATH would hide the interpreter's own folders from our libraries. conda's PyTorch would then
# find the system's older C++ runtime loaded already.
target_link_options(native PRIVATE LINKER:--disable-new-dtags)
install(TARGETS native LIBRARY DESTINATION _arrays)
