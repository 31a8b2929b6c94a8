# What keeps a build from nothing short: shared precompiled headers, one translation unit for each folder, and less
# optimising where it gains nothing.

# clang-tidy knows none of GCC's own flags. Its build is the one without precompiled headers.
set(takes_gcc_flags OFF)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND NOT CMAKE_DISABLE_PRECOMPILE_HEADERS)
  set(takes_gcc_flags ON)
  # GCC collects its garbage from 128 MB on, which frees little in a large translation unit.
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:--param=ggc-min-heapsize=786432>)
endif()

# The headers that nearly every file includes are parsed once. The lint preset does without this, which shows that no
# file lacks an #include.
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/precompiled.cpp CONTENT "")
function(ferry_precompile name)
  add_library(ferry_precompiled_${name} OBJECT ${PROJECT_BINARY_DIR}/precompiled.cpp)
  target_link_libraries(ferry_precompiled_${name} PRIVATE TensorFerry::sdk)
  target_precompile_headers(
    ferry_precompiled_${name}
    PRIVATE
    <algorithm> <array> <atomic> <bit> <charconv> <cmath> <cstring> <deque> <functional> <map> <memory> <mutex>
    <numeric> <optional> <set> <span> <string> <unordered_map> <unordered_set> <variant> <vector> ${ARGN})
endfunction()
# The core has classes of the same names as some of the plugins' side. Each file still instantiates the templates that
# these headers use, so a side gets none that few of its files need.
ferry_precompile(core <chrono> <condition_variable> <filesystem> <thread> <ferry/dtype.hpp> <ferry/tree.hpp>)
ferry_precompile(plugin <ferry/plugin.hpp> <ferry/tree.hpp>)

# `side` is core or plugin. A program's own sources are compiled with other flags, and cannot share them.
function(ferry_use_precompiled_headers target side)
  target_precompile_headers(${target} REUSE_FROM ferry_precompiled_${side})
endfunction()

# Optimising takes half of the compiler's time, and most code only describes work: it reads a header or a config, and the
# bytes then go past it. These flags are for such code, unless the build asks for less anyway.
if(CMAKE_BUILD_TYPE STREQUAL "Release" AND CMAKE_CXX_FLAGS_RELEASE MATCHES "-O[23]")
  # For each file or job. At this level, GCC takes an empty std::optional for one that is not initialised.
  set(FERRY_RUNS_ONCE -Og $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
  if(takes_gcc_flags)
    # These analyses take a twelfth of the time, and little at this level uses what they find.
    list(APPEND FERRY_RUNS_ONCE -fno-guess-branch-probability -fno-ipa-profile -fno-ipa-pure-const -fno-ipa-reference
         -fno-tree-fre)
  endif()
  # For each tensor, which can be a million times.
  set(FERRY_RUNS_PER_TENSOR -O1)
endif()

# In a unity build, makes each folder of the target's sources one translation unit.
function(ferry_unity_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

# For files whose loops are written to be vectorised. Each product is rounded before its sum, so that every instruction
# set gives the same bits.
function(ferry_vectorise)
  set_source_files_properties(${ARGN} PROPERTIES COMPILE_OPTIONS "-O3;-ffp-contract=off;-fno-trapping-math"
                                                 SKIP_PRECOMPILE_HEADERS ON)
endfunction()
