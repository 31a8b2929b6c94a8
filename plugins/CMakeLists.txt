add_executable(write_manifest write_manifest.cpp)
target_link_libraries(write_manifest PRIVATE TensorFerry::sdk ferry_common ${CMAKE_DL_LIBS})
set_target_properties(write_manifest PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# With a manifest the core loads a plugin only when it is used, which keeps start-up quick. Making one means running the
# plugin, so a cross-compiled build has none, and loads them all.
function(ferry_generate_manifest name)
  if(CMAKE_CROSSCOMPILING)
    return()
  endif()
  set(manifest ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/${FERRY_PLUGIN_FOLDER}/${name}.json)
  add_dependencies(plugin_${name} write_manifest)
  # What a plugin's own libraries leak when they are loaded is no reason to fail a sanitized build.
  add_custom_command(
    TARGET plugin_${name} POST_BUILD
    COMMAND ${CMAKE_COMMAND} -E env ASAN_OPTIONS=detect_leaks=0 $<TARGET_FILE:write_manifest> $<TARGET_FILE:plugin_${name}>
            > ${manifest}
    BYPRODUCTS ${manifest}
    VERBATIM)
  install(FILES ${manifest} DESTINATION ${CMAKE_INSTALL_LIBDIR}/${FERRY_PLUGIN_FOLDER})
endfunction()

# A plugin says where bytes are and the core moves them, so few plugins gain from being optimised. The arithmetic of
# transforms is in files of its own, for ferry_vectorise.
function(ferry_choose_optimisation target)
  set(parsers support_pickle support_safetensors support_gguf_vocab)
  set(per_tensor support_torch support_zip support_pieces plugin_safetensors plugin_torch_zip plugin_dcp plugin_gguf
                 plugin_dequantise plugin_quantise plugin_lora plugin_merge_methods support_arrays plugin_onnx)
  if(target IN_LIST per_tensor)
    target_compile_options(${target} PRIVATE ${FERRY_RUNS_PER_TENSOR})
  elseif(NOT target IN_LIST parsers)
    target_compile_options(${target} PRIVATE ${FERRY_RUNS_ONCE})
  endif()
endfunction()

# Each folder builds one plugin, which is named after it. All but the common formats, which every open asks, get a
# manifest. A format whose flags make it another kind says SELDOM_LOADED.
function(ferry_builtin_plugin)
  cmake_parse_arguments(PARSE_ARGV 0 plugin SELDOM_LOADED "" "")
  cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  ferry_add_plugin(plugin_${name} NAME ${name} FOLDER ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/${FERRY_PLUGIN_FOLDER}
                   DESTINATION ${CMAKE_INSTALL_LIBDIR}/${FERRY_PLUGIN_FOLDER} SOURCES ${sources}
                   ${plugin_UNPARSED_ARGUMENTS})
  target_link_libraries(plugin_${name} PRIVATE ferry_common)
  # Each start loads the common formats. Unmapping them is left to the exit.
  target_link_options(plugin_${name} PRIVATE ${FERRY_LOADS_QUICKLY} LINKER:-z,nodelete)
  # As for the command: no library may come from the working folder.
  set_target_properties(plugin_${name} PROPERTIES BUILD_WITH_INSTALL_RPATH ON)
  ferry_use_precompiled_headers(plugin_${name} plugin)
  ferry_choose_optimisation(plugin_${name})
  if(plugin_SELDOM_LOADED OR NOT CMAKE_CURRENT_SOURCE_DIR MATCHES "/formats/${name}$")
    ferry_generate_manifest(${name})
  endif()
  add_dependencies(product plugin_${name})
endfunction()

# Each folder in support/ builds a static library, whose headers are included as "<folder>/<file>.hpp".
function(ferry_support_library)
  cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_library(support_${name} STATIC ${sources})
  target_include_directories(support_${name} PUBLIC ..)
  target_link_libraries(support_${name} PUBLIC TensorFerry::sdk ferry_common ${ARGN})
  target_compile_options(support_${name} PRIVATE ${FERRY_LINKED_IN_PART})
  ferry_use_precompiled_headers(support_${name} plugin)
  ferry_choose_optimisation(support_${name})
endfunction()

file(GLOB projects CONFIGURE_DEPENDS */*/CMakeLists.txt)
foreach(project IN LISTS projects)
  cmake_path(GET project PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
