find_package(doctest REQUIRED)
include(${doctest_DIR}/doctest.cmake)

# Test files reuse the names of their helpers.
set(CMAKE_UNITY_BUILD OFF)

add_subdirectory(plugins)
add_subdirectory(install)

add_test(NAME "core: each folder uses only those below it"
         COMMAND ${CMAKE_COMMAND} -DCORE=${PROJECT_SOURCE_DIR}/core -P ${CMAKE_CURRENT_SOURCE_DIR}/layers.cmake)

add_test(NAME "core: it names no tensor, config key or plugin"
         COMMAND ${CMAKE_COMMAND} -DCORE=${PROJECT_SOURCE_DIR}/core -P ${CMAKE_CURRENT_SOURCE_DIR}/vocabulary.cmake)

add_executable(bare_loop EXCLUDE_FROM_ALL bench/bare_loop.cpp)
target_compile_options(bare_loop PRIVATE -O3 -march=native -pthread)
target_link_options(bare_loop PRIVATE -pthread)

# The tests' own code gains nothing from optimisation, and compiles in half the time without it.
add_compile_options(-O0)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(test_support STATIC ${support_sources})
target_include_directories(test_support PUBLIC .)
target_link_libraries(test_support PUBLIC TensorFerry::ferry doctest::doctest)
target_compile_definitions(
  test_support
  PUBLIC DOCTEST_CONFIG_SUPER_FAST_ASSERTS
  PRIVATE FIXTURE_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/fixtures" BUILD_FOLDER="${PROJECT_BINARY_DIR}")

# Against a hang. A few tests take minutes under the sanitizers.
set(test_seconds 300)
if(CMAKE_CXX_FLAGS_RELEASE MATCHES -fsanitize=)
  set(test_seconds 1800)
endif()

foreach(suite unit cli)
  file(GLOB sources CONFIGURE_DEPENDS ${suite}/*.cpp ${suite}/*.c)
  add_executable(${suite}_tests ${sources})
  target_link_libraries(${suite}_tests PRIVATE test_support)
  target_precompile_headers(${suite}_tests PRIVATE $<$<COMPILE_LANGUAGE:CXX>:${CMAKE_CURRENT_SOURCE_DIR}/support/precompiled.hpp>)
  set_target_properties(${suite}_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  add_dependencies(${suite}_tests product test_plugins)
  doctest_discover_tests(${suite}_tests TEST_PREFIX "${suite}: " PROPERTIES TIMEOUT ${test_seconds})
endforeach()
target_link_libraries(unit_tests PRIVATE ferry_vector_kernels ferry_models support_ggml)
target_sources(unit_tests PRIVATE ${PROJECT_SOURCE_DIR}/core/os/cpu_quota.cpp)
set(merge_methods ${PROJECT_SOURCE_DIR}/plugins/methods/merge_methods)
target_sources(unit_tests PRIVATE ${merge_methods}/kernels.cpp)
ferry_vectorise(${merge_methods}/kernels.cpp)
set_source_files_properties(${merge_methods}/kernels.cpp PROPERTIES INCLUDE_DIRECTORIES ${merge_methods}
                                                                    SKIP_UNITY_BUILD_INCLUSION ON)

add_subdirectory(cuda)
add_subdirectory(frozen)
add_subdirectory(fuzz)

# The concurrent tests with only the plugins that they use, since a whole build under ThreadSanitizer takes long.
add_executable(thread_tests EXCLUDE_FROM_ALL unit/threads_test.cpp)
target_link_libraries(thread_tests PRIVATE test_support)
foreach(plugin safetensors mega model_folder by_size cpu lora lora_entries)
  add_dependencies(thread_tests plugin_${plugin})
endforeach()
add_custom_target(check_threads COMMAND thread_tests USES_TERMINAL)
