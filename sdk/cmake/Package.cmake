# Installs what lets another project find this one: the CMake package and the pkg-config files.
# Each finds the rest by a path relative to itself, so the installed tree can be moved.
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/TensorFerry)
set(plugin_folder ${CMAKE_INSTALL_LIBDIR}/${FERRY_PLUGIN_FOLDER})
set(made ${PROJECT_BINARY_DIR}/sdk/package)

configure_package_config_file(${CMAKE_CURRENT_LIST_DIR}/TensorFerryConfig.cmake.in ${made}/TensorFerryConfig.cmake
                              INSTALL_DESTINATION ${package_folder} PATH_VARS plugin_folder)
write_basic_package_version_file(${made}/TensorFerryConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT TensorFerry NAMESPACE TensorFerry:: FILE TensorFerryTargets.cmake DESTINATION ${package_folder})
install(FILES ${made}/TensorFerryConfig.cmake ${made}/TensorFerryConfigVersion.cmake
              ${CMAKE_CURRENT_LIST_DIR}/FerryAddPlugin.cmake ${CMAKE_CURRENT_LIST_DIR}/plugin.map
        DESTINATION ${package_folder})

file(RELATIVE_PATH lib_to_include ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
foreach(module tensorferry tensorferry-plugin)
  configure_file(${CMAKE_CURRENT_LIST_DIR}/${module}.pc.in ${made}/${module}.pc @ONLY)
  install(FILES ${made}/${module}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endforeach()
