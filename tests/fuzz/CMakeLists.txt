find_package(OpenSSL 3 REQUIRED)
find_package(ZLIB REQUIRED)

# Every format, and what their files need.
file(GLOB plugins RELATIVE ${PROJECT_SOURCE_DIR}/plugins/formats ${PROJECT_SOURCE_DIR}/plugins/formats/*)
list(APPEND plugins by_size byte_shuffle cpu deflate dequantise layout libarchive lora lzma mega_signer
     merge_methods safe_globals sha256 zstd)
list(JOIN plugins " " plugin_names)
list(TRANSFORM plugins PREPEND plugin_)

add_library(fuzz_harness STATIC documents.cpp exercise.cpp harness.cpp model_samples.cpp targets.cpp)
set_target_properties(fuzz_harness PROPERTIES UNITY_BUILD ON)
target_link_libraries(fuzz_harness PUBLIC TensorFerry::ferry PRIVATE OpenSSL::Crypto ZLIB::ZLIB nlohmann_json::nlohmann_json)
target_compile_definitions(
  fuzz_harness PRIVATE FIXTURE_FOLDER="${PROJECT_SOURCE_DIR}/tests/fixtures" PLUGIN_NAMES="${plugin_names}"
                       PLUGIN_FOLDER="${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/${FERRY_PLUGIN_FOLDER}")
add_dependencies(fuzz_harness ${plugins})

add_executable(mutation_tests mutation_test.cpp)
target_link_libraries(mutation_tests PRIVATE fuzz_harness test_support)
set_target_properties(mutation_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
doctest_discover_tests(mutation_tests TEST_PREFIX "fuzz: " PROPERTIES TIMEOUT ${test_seconds})

# Every preset compiles it, so that it cannot rot.
add_library(fuzzer_entry OBJECT fuzzer.cpp)
target_link_libraries(fuzzer_entry PUBLIC fuzz_harness)
if(CMAKE_CXX_FLAGS_RELEASE MATCHES fuzzer-no-link)
  # Only the product's coverage is to guide the search.
  target_compile_options(fuzz_harness PUBLIC -O1 -fno-sanitize=fuzzer-no-link)
  add_executable(fuzzer)
  target_link_libraries(fuzzer PRIVATE fuzzer_entry)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
  add_subdirectory(s3_replies)
  add_dependencies(fuzzer s3_fuzzer)
endif()
