# Every target, keyword and variable of release 1.0's CMake package. tests/install/run.sh builds it.
cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES C)
find_package(TensorFerry 1.0 REQUIRED)

file(WRITE ${PROJECT_BINARY_DIR}/manifest.json [[{"extensions": []}]])
ferry_add_plugin(plugin SOURCES ../every_kind.c LIBRARIES m NAME kept FOLDER ${PROJECT_BINARY_DIR}/made
                 MANIFEST ${PROJECT_BINARY_DIR}/manifest.json DESTINATION ${TensorFerry_PLUGIN_DIR})

file(WRITE ${PROJECT_BINARY_DIR}/main.c "#include <ferry/ferry.h>\nint main(void) { return !ferry_version(); }\n")
add_executable(program ${PROJECT_BINARY_DIR}/main.c)
target_link_libraries(program PRIVATE TensorFerry::ferry TensorFerry::sdk)

enable_testing()
add_test(NAME program COMMAND program)
add_test(NAME command COMMAND TensorFerry::cli plugins --plugin ${PROJECT_BINARY_DIR}/made/kept.so)
