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

add_library(ferry SHARED)
add_library(TensorFerry::ferry ALIAS ferry)
target_link_libraries(
  ferry
  PUBLIC TensorFerry::sdk
  PRIVATE ferry_common ferry_models ferry_vector_kernels ZLIB::ZLIB ${LIBDEFLATE_LIBRARY} ${RE2_LIBRARY} Threads::Threads
          ${CMAKE_DL_LIBS})

# Adds some folders to the library, compiled with these flags.
function(ferry_core_part name flags)
  list(TRANSFORM ARGN APPEND /*.cpp OUTPUT_VARIABLE patterns)
  file(GLOB sources CONFIGURE_DEPENDS ${patterns})
  list(FILTER sources EXCLUDE REGEX "/kernels/vector.cpp$")
  add_library(ferry_${name} OBJECT ${sources})
  target_link_libraries(ferry_${name} PRIVATE TensorFerry::sdk ferry_common ferry_models ferry_vector_kernels
                                              Boost::headers ZLIB::ZLIB)
  target_compile_options(ferry_${name} PRIVATE ${flags})
  ferry_unity_by_folder(ferry_${name})
  ferry_use_precompiled_headers(ferry_${name} core)
  target_sources(ferry PRIVATE $<TARGET_OBJECTS:ferry_${name}>)
endfunction()
ferry_core_part(moving "" compare fill kernels model)
ferry_core_part(planning "${FERRY_RUNS_PER_TENSOR}" api io load read save tree_metadata)
ferry_core_part(steering "${FERRY_RUNS_ONCE}" blocks context edit json os publish ranks remote verify writer)

set_source_files_properties(
  context/library.cpp PROPERTIES COMPILE_DEFINITIONS "BOOST_DLL_USE_STD_FS;FERRY_PLUGIN_FOLDER=\"${FERRY_PLUGIN_FOLDER}\"")
set_source_files_properties(api/context_api.cpp PROPERTIES COMPILE_DEFINITIONS "FERRY_VERSION=\"${PROJECT_VERSION}\"")
target_link_options(ferry PRIVATE ${FERRY_LOADS_QUICKLY} LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/api/exports.map)
set_target_properties(ferry PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 1)
install(TARGETS ferry EXPORT TensorFerry)

add_subdirectory(cli)
