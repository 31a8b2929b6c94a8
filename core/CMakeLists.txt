find_package(Boost 1.70 REQUIRED CONFIG)
find_package(ZLIB REQUIRED)
find_package(Threads REQUIRED)
find_library(LIBDEFLATE_LIBRARY deflate REQUIRED)
find_library(RE2_LIBRARY re2 REQUIRED)

# The vector kernels stand alone, so that a test can run each instruction set's.
add_library(ferry_vector_kernels STATIC kernels/vector.cpp)
target_include_directories(ferry_vector_kernels PUBLIC .)
target_link_libraries(ferry_vector_kernels PRIVATE ferry_common)
target_compile_options(ferry_vector_kernels PRIVATE -O3 -fno-trapping-math)

file(GLOB sources CONFIGURE_DEPENDS */*.cpp)
list(FILTER sources EXCLUDE REGEX "/(cli/[^/]*|kernels/vector.cpp)$")

add_library(ferry SHARED ${sources})
add_library(TensorFerry::ferry ALIAS ferry)
target_link_libraries(
  ferry
  PUBLIC TensorFerry::sdk
  PRIVATE ferry_common ferry_models ferry_vector_kernels Boost::headers nlohmann_json::nlohmann_json ZLIB::ZLIB
          ${LIBDEFLATE_LIBRARY} ${RE2_LIBRARY} Threads::Threads ${CMAKE_DL_LIBS})
set_source_files_properties(
  context/library.cpp PROPERTIES COMPILE_DEFINITIONS "BOOST_DLL_USE_STD_FS;FERRY_PLUGIN_FOLDER=\"${FERRY_PLUGIN_FOLDER}\"")
set_source_files_properties(api/context_api.cpp PROPERTIES COMPILE_DEFINITIONS "FERRY_VERSION=\"${PROJECT_VERSION}\"")
ferry_unity_by_folder(ferry)
ferry_use_precompiled_headers(ferry)
target_link_options(ferry PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/api/exports.map)
set_target_properties(ferry PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 1)
install(TARGETS ferry EXPORT TensorFerry)

add_subdirectory(cli)
