# Each folder builds one plugin, which is named after it. All but the formats have a manifest, for a quick start.
function(ferry_builtin_plugin)
  cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  ferry_add_plugin(plugin_${name} NAME ${name} FOLDER ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/${FERRY_PLUGIN_FOLDER}
                   DESTINATION ${CMAKE_INSTALL_LIBDIR}/${FERRY_PLUGIN_FOLDER} SOURCES ${sources} ${ARGN})
  # Each start loads every format, and this maps one in half as many pieces.
  target_link_options(plugin_${name} PRIVATE LINKER:-z,noseparate-code LINKER:--as-needed)
  # As for the command: no library may come from the working folder.
  set_target_properties(plugin_${name} PROPERTIES BUILD_WITH_INSTALL_RPATH ON)
  ferry_use_precompiled_headers(plugin_${name})
  add_dependencies(product plugin_${name})
endfunction()

# Each folder in support/ builds a static library, whose headers are included as "<folder>/<file>.hpp".
function(ferry_support_library)
  cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_library(support_${name} STATIC ${sources})
  target_include_directories(support_${name} PUBLIC ..)
  target_link_libraries(support_${name} PUBLIC TensorFerry::sdk ${ARGN})
  ferry_use_precompiled_headers(support_${name})
endfunction()

file(GLOB projects CONFIGURE_DEPENDS */*/CMakeLists.txt)
foreach(project IN LISTS projects)
  cmake_path(GET project PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
