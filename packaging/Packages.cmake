# The tarball and, where there is dpkg, the .deb: cpack --config BUILD/CPackConfig.cmake
set(CPACK_GENERATOR TGZ)
find_program(CPACK_FERRY_SHLIBDEPS dpkg-shlibdeps)
if(CPACK_FERRY_SHLIBDEPS)
  list(APPEND CPACK_GENERATOR DEB)
endif()

set(CPACK_PACKAGE_NAME tensorferry)
set(CPACK_PACKAGE_FILE_NAME tensorferry-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_CONTACT "The TensorFerry project" CACHE STRING "The maintainer of the packages, as NAME <ADDRESS>")
set(CPACK_PACKAGE_DESCRIPTION
    "TensorFerry reads and writes safetensors, PyTorch, GGUF, NumPy and distributed
checkpoints without running any code in them. This package has the ferry
command, libferry, the plugins, and the headers for programs and plugins.")
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ
                                                WORLD_EXECUTE)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/Staged.cmake)
set(CPACK_FERRY_MISSING_LICENSES ${missing_licenses})

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS ca-certificates)
# CPack's own shlibs file comes with a warning for each plugin, and with scripts in place of the trigger.
set(control ${PROJECT_BINARY_DIR}/packaging)
file(CONFIGURE OUTPUT ${control}/shlibs CONTENT "libferry 1 tensorferry (>= ${PROJECT_VERSION})\n")
file(CONFIGURE OUTPUT ${control}/triggers CONTENT "activate-noawait ldconfig\n")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${control}/shlibs ${control}/triggers)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)

include(CPack)
