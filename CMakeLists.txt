cmake_minimum_required(VERSION 3.22)
project(TensorFerry VERSION 1.1.0 DESCRIPTION "Convert model checkpoints between formats" LANGUAGES C CXX)

option(FERRY_BUILD_TESTS "Build the tests and benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(FERRY_BUILD_PYTHON "Build the Python package, for the interpreter in Python_EXECUTABLE" OFF)
option(FERRY_WARNINGS_AS_ERRORS "Fail the build on a compiler warning" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
add_compile_options(-Wall -Wextra -Wshadow $<$<BOOL:${FERRY_WARNINGS_AS_ERRORS}>:-Werror>)
# GCC 12 sees overlaps and overflows in std::string's own inlined code.
add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-restrict>)

# The build tree has the shape of an installed one.
set(FERRY_PLUGIN_FOLDER ferry/plugins)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

if(NOT CMAKE_INSTALL_DOCDIR)
  set(CMAKE_INSTALL_DOCDIR share/doc/tensorferry)
endif()
include(GNUInstallDirs)
# Dependencies outside the system's folders stay findable once installed.
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)

include(sdk/cmake/Dependencies.cmake)
find_package(nlohmann_json 3.9 REQUIRED)

# The library, the command and the plugins, without the tests.
add_custom_target(product)

include(cmake/BuildSpeed.cmake)

# For a quick start: a file is mapped in half as many pieces, and holds no code and needs no library that it does not use.
set(FERRY_LOADS_QUICKLY LINKER:-z,noseparate-code LINKER:--gc-sections LINKER:--as-needed)
# For the static libraries of which each plugin uses only some functions.
set(FERRY_LINKED_IN_PART -ffunction-sections -fdata-sections)

add_subdirectory(sdk)
add_subdirectory(common)
add_subdirectory(models)
add_subdirectory(core)
add_subdirectory(plugins)
if(FERRY_BUILD_PYTHON)
  add_subdirectory(sdk/python)
endif()
include(sdk/cmake/Package.cmake)
include(packaging/Manuals.cmake)
include(packaging/Licenses.cmake)
if(PROJECT_IS_TOP_LEVEL)
  include(packaging/Packages.cmake)
endif()

if(FERRY_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
