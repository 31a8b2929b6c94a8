# ferry_add_plugin(<target> SOURCES <file>... [LIBRARIES <library>...] [NAME <file stem>] [FOLDER <folder>]
#                  [MANIFEST <file>] [DESTINATION <folder>])
#
# Builds a plugin that exports one symbol, and that fails to link if it uses one of the core's.
# With a manifest, which is copied beside it, the plugin is loaded on first use.
# It is built in FOLDER, by default the current binary folder, and installed only if it has a DESTINATION.
function(ferry_add_plugin target)
  cmake_parse_arguments(PARSE_ARGV 1 plugin "" "NAME;FOLDER;MANIFEST;DESTINATION" "SOURCES;LIBRARIES")
  if(plugin_UNPARSED_ARGUMENTS OR NOT plugin_SOURCES)
    message(FATAL_ERROR "ferry_add_plugin(${target}) needs its files after the word SOURCES")
  endif()
  if(NOT plugin_NAME)
    set(plugin_NAME ${target})
  endif()
  if(NOT plugin_FOLDER)
    set(plugin_FOLDER ${CMAKE_CURRENT_BINARY_DIR})
  endif()

  add_library(${target} MODULE ${plugin_SOURCES})
  target_link_libraries(${target} PRIVATE TensorFerry::sdk ${plugin_LIBRARIES})
  target_link_options(${target} PRIVATE LINKER:--version-script=${CMAKE_CURRENT_FUNCTION_LIST_DIR}/plugin.map)
  # Clang leaves a sanitizer's symbols for the program to supply.
  string(TOUPPER "${CMAKE_BUILD_TYPE}" build_type)
  if(NOT "${CMAKE_C_FLAGS} ${CMAKE_CXX_FLAGS} ${CMAKE_CXX_FLAGS_${build_type}}" MATCHES "-fsanitize=")
    target_link_options(${target} PRIVATE LINKER:--no-undefined)
  endif()
  set_target_properties(${target} PROPERTIES PREFIX "" OUTPUT_NAME ${plugin_NAME} LIBRARY_OUTPUT_DIRECTORY ${plugin_FOLDER})
  if(plugin_MANIFEST)
    configure_file(${plugin_MANIFEST} ${plugin_FOLDER}/${plugin_NAME}.json COPYONLY)
  endif()

  if(plugin_DESTINATION)
    install(TARGETS ${target} LIBRARY DESTINATION ${plugin_DESTINATION})
    if(plugin_MANIFEST)
      install(FILES ${plugin_MANIFEST} DESTINATION ${plugin_DESTINATION} RENAME ${plugin_NAME}.json)
    endif()
  endif()
endfunction()
