# What each release promised, held against today's code. docs/internals/frozen-tests.md says how it is kept.

# freeze.py runs these two, which store what a new release keeps.
add_executable(keep_files EXCLUDE_FROM_ALL keep_files.cpp scenes.cpp)
add_executable(keep_models EXCLUDE_FROM_ALL keep_models.cpp)
foreach(program keep_files keep_models)
  target_link_libraries(${program} PRIVATE TensorFerry::ferry)
  set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  add_dependencies(${program} product test_plugins)
endforeach()

add_library(frozen_since_1.0 OBJECT scenes.cpp interface_test.cpp stored_test.cpp)
add_library(frozen_since_1.1 OBJECT since_1_1_test.cpp)
foreach(tests frozen_since_1.0 frozen_since_1.1)
  target_link_libraries(${tests} PUBLIC test_support)
endforeach()

# A plugin that sees only the headers of `release`.
function(add_kept_plugin release name)
  add_library(${name}_${release} MODULE ${name}.c)
  target_include_directories(${name}_${release} PRIVATE ${release}/include)
  set_target_properties(${name}_${release} PROPERTIES PREFIX "" OUTPUT_NAME ${name})
  add_dependencies(frozen_tests_${release} ${name}_${release})
endfunction()

# An old program on today's library, in which the kept headers come first. `tests` checks what it stores.
function(add_kept_program release name tests)
  get_target_property(sources ${name} SOURCES)
  add_executable(${name}_${release} ${sources})
  target_include_directories(${name}_${release} BEFORE PRIVATE ${release}/include)
  target_link_libraries(${name}_${release} PRIVATE TensorFerry::ferry)
  add_dependencies(${name}_${release} product)
  add_test(NAME "frozen ${release}: ${name}, built against the kept headers, still stores those files"
           COMMAND sh -ec [[export STORED_FILES=$PWD/$2; rm -rf "$2"; "$0" "$2"; "$1" -ts="$3"]]
                   $<TARGET_FILE:${name}_${release}> $<TARGET_FILE:frozen_tests_${release}> ${release}/${name} ${tests})
endfunction()

file(GLOB releases RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS [0-9]*)
foreach(release IN LISTS releases)
  set(kept ${CMAKE_CURRENT_SOURCE_DIR}/${release})
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${release})
  set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${release})

  add_library(declared_in_${release} OBJECT declared.cpp)
  target_include_directories(declared_in_${release} PRIVATE ${kept} ${kept}/include)
  target_compile_definitions(declared_in_${release} PRIVATE DECLARED=by_kept_headers)

  add_executable(frozen_tests_${release} declared.cpp release.cpp)
  target_include_directories(frozen_tests_${release} PRIVATE ${kept})
  target_compile_definitions(frozen_tests_${release} PRIVATE DECLARED=by_current_headers KEPT_FOLDER="${kept}"
                                                             BUILT_FOLDER="${CMAKE_LIBRARY_OUTPUT_DIRECTORY}")
  target_link_libraries(frozen_tests_${release} PRIVATE declared_in_${release} frozen_since_1.0)
  add_dependencies(frozen_tests_${release} product)
  doctest_discover_tests(frozen_tests_${release} TEST_PREFIX "frozen ${release}: " PROPERTIES TIMEOUT ${test_seconds})

  add_test(NAME "frozen ${release}: the library exports what it did and only the API"
           COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} -DLIBRARY=$<TARGET_FILE_DIR:ferry>/libferry.so.1 -DKEPT=${kept} -P
                   ${CMAKE_CURRENT_SOURCE_DIR}/symbols.cmake)

  add_kept_plugin(${release} every_kind)
  add_kept_program(${release} keep_files stored-files)
  if(release VERSION_GREATER_EQUAL 1.1)
    target_link_libraries(frozen_tests_${release} PRIVATE frozen_since_1.1)
    add_kept_plugin(${release} since_1_1)
    add_kept_program(${release} keep_models stored-models)
  endif()
endforeach()
