# What keeps a build from nothing short: shared precompiled headers, and one translation unit for each folder.

# The standard library's headers are parsed once. The SDK's are left out, since a change to one of them would then
# rebuild every file. The lint preset does without this, which shows that no file lacks an #include.
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/precompiled.cpp CONTENT "")
add_library(ferry_precompiled OBJECT ${PROJECT_BINARY_DIR}/precompiled.cpp)
target_precompile_headers(
  ferry_precompiled
  PRIVATE
  <algorithm> <array> <atomic> <bit> <charconv> <chrono> <cmath> <condition_variable> <cstring> <deque> <filesystem>
  <functional> <map> <memory> <mutex> <numeric> <optional> <set> <span> <string> <thread> <unordered_map>
  <unordered_set> <variant> <vector>)

# For libraries and plugins. A program is compiled with other flags, and cannot share them.
function(ferry_use_precompiled_headers target)
  target_precompile_headers(${target} REUSE_FROM ferry_precompiled)
endfunction()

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
