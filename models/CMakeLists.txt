find_library(RE2_LIBRARY re2 REQUIRED)

# The table is compiled in as text. Its pages are not even read until a class is looked up.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS table.json)
file(READ table.json table)
configure_file(table_text.cpp.in table/table_text.cpp @ONLY)

file(GLOB map_files CONFIGURE_DEPENDS maps/*/*.yaml)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${map_files})
set(maps "")
foreach(path IN LISTS map_files)
  file(READ ${path} text)
  string(REGEX MATCH "([^/]+)/([^/]+)\\.yaml$" matched ${path})
  string(APPEND maps "{\"${CMAKE_MATCH_1}\", \"${CMAKE_MATCH_2}\", R\"map(${text})map\"},\n")
endforeach()
configure_file(maps_text.cpp.in maps/maps_text.cpp @ONLY)

# Each folder is one object file, so a plugin that only reads JSON carries neither the table nor RE2.
file(GLOB sources CONFIGURE_DEPENDS */*.cpp)
add_library(ferry_models STATIC ${sources} ${CMAKE_CURRENT_BINARY_DIR}/table/table_text.cpp
                                ${CMAKE_CURRENT_BINARY_DIR}/maps/maps_text.cpp)
target_include_directories(ferry_models PUBLIC include PRIVATE .)
target_link_libraries(ferry_models PUBLIC TensorFerry::sdk PRIVATE ferry_common ${RE2_LIBRARY})
ferry_unity_by_folder(ferry_models)
ferry_use_precompiled_headers(ferry_models plugin)
target_compile_options(ferry_models PRIVATE ${FERRY_RUNS_PER_TENSOR})
target_compile_options(ferry_models PRIVATE ${FERRY_LINKED_IN_PART})
