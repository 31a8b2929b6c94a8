# Installs the documentation, and the manual page and completion scripts that the built command prints.
file(GLOB pages *.md)
install(FILES ${pages} TYPE DOC)
install(DIRECTORY docs samples TYPE DOC)

if(CMAKE_CROSSCOMPILING)
  message(STATUS "The command cannot run here, so the manual page and the completion scripts are left out")
  return()
endif()

# They name the plugins' formats and options, so they are made last.
get_target_property(parts product MANUALLY_ADDED_DEPENDENCIES)
set(printed "")
macro(ferry_install_printed name destination)
  set(output ${PROJECT_BINARY_DIR}/manuals/${name})
  add_custom_command(
    OUTPUT ${output}
    COMMAND ${CMAKE_COMMAND} -E env --unset=FERRY_PLUGIN_PATH $<TARGET_FILE:ferry_cli> ${ARGN} > ${output}
    DEPENDS ${parts}
    VERBATIM)
  install(FILES ${output} DESTINATION ${destination})
  list(APPEND printed ${output})
endmacro()

file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/manuals)
ferry_install_printed(ferry.1 ${CMAKE_INSTALL_MANDIR}/man1 manual)
ferry_install_printed(ferry ${CMAKE_INSTALL_DATADIR}/bash-completion/completions completion bash)
ferry_install_printed(_ferry ${CMAKE_INSTALL_DATADIR}/zsh/site-functions completion zsh)
ferry_install_printed(ferry.fish ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d completion fish)
add_custom_target(manuals ALL DEPENDS ${printed})
add_dependencies(product manuals)
