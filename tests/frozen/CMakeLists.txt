# What release 1.0 promised, held against today's code. docs/internals/frozen-tests.md says how it is kept.
set(kept ${CMAKE_CURRENT_SOURCE_DIR}/1.0)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# Neither of these sees the current headers.
add_library(kept_plugin MODULE every_kind.c)
target_include_directories(kept_plugin PRIVATE ${kept}/include)
set_target_properties(kept_plugin PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_library(declared_then OBJECT declared.cpp)
target_include_directories(declared_then PRIVATE ${kept} ${kept}/include)
target_compile_definitions(declared_then PRIVATE DECLARED=by_kept_headers)

add_executable(frozen_tests declared.cpp scenes.cpp interface_test.cpp stored_test.cpp)
target_include_directories(frozen_tests PRIVATE ${kept})
target_compile_definitions(frozen_tests PRIVATE DECLARED=by_current_headers KEPT_FOLDER="${kept}/")
target_link_libraries(frozen_tests PRIVATE declared_then test_support)
add_dependencies(frozen_tests product kept_plugin)
doctest_discover_tests(frozen_tests TEST_PREFIX "frozen: " PROPERTIES TIMEOUT 300)

add_test(NAME "frozen: the library exports what it did and only the API"
         COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} -DLIBRARY=$<TARGET_FILE_DIR:ferry>/libferry.so.1 -DKEPT=${kept} -P
                 ${CMAKE_CURRENT_SOURCE_DIR}/symbols.cmake)

# An old program on today's library: the kept headers come first.
add_executable(keep_files keep_files.cpp scenes.cpp)
target_include_directories(keep_files BEFORE PRIVATE ${kept}/include)
target_link_libraries(keep_files PRIVATE TensorFerry::ferry)
add_dependencies(keep_files product)
add_test(NAME "frozen: a program that was built against the kept headers still stores those files"
         COMMAND sh -ec [[export STORED_FILES=$PWD/stored; rm -rf stored; "$0" stored; "$1" -sf='*stored_test*']]
                 $<TARGET_FILE:keep_files> $<TARGET_FILE:frozen_tests>)
