# A family's sources are found by its name, and compiled as a target of their own, gemcut_<name>.

set(GEMCUT_FAMILIES "" CACHE STRING "Build only these families, and those they need; empty for all")

# Moves the family's files out of `shared_sources`, which ends up with those of no family.
macro(gemcut_family name)
  cmake_parse_arguments(${name} "" "" NEEDS ${ARGN})
  list(APPEND all_families ${name})
  set(${name}_sources ${shared_sources})
  set(pattern "^src/(cpu/${name}/|cuda/${name}/|ops/${name}[._])")
  list(FILTER ${name}_sources INCLUDE REGEX "${pattern}")
  list(FILTER shared_sources EXCLUDE REGEX "${pattern}")
endmacro()

# Sets `chosen_families`, which were asked for, and `built_families`, with all that they need.
macro(gemcut_choose_families)
  string(REPLACE "," ";" chosen_families "${GEMCUT_FAMILIES}")
  if(NOT chosen_families)
    set(chosen_families ${all_families})
  endif()
  set(built_families ${chosen_families} ${ARGN})
  foreach(family IN LISTS built_families)
    if(NOT family IN_LIST all_families)
      list(JOIN all_families ", " valid)
      message(FATAL_ERROR "GEMCUT_FAMILIES names '${family}', but the families are ${valid}.")
    endif()
    list(APPEND built_families ${${family}_NEEDS})
  endforeach()
  list(REMOVE_DUPLICATES built_families)
endmacro()
