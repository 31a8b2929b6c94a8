# Installs the licence, and those of the libraries whose code ends up in the binaries. Each is taken from where its
# library was installed, or from the file that FERRY_LICENSE_<name> gives.
install(FILES LICENSE TYPE DOC)

set(missing_licenses "")
function(ferry_install_license name)
  if(NOT FERRY_LICENSE_${name})
    file(GLOB found ${ARGN})
    list(POP_FRONT found FERRY_LICENSE_${name})
  endif()
  if(FERRY_LICENSE_${name})
    file(REAL_PATH ${FERRY_LICENSE_${name}} license)
    install(FILES ${license} DESTINATION ${CMAKE_INSTALL_DOCDIR}/licenses RENAME ${name}.txt)
  else()
    message(STATUS "The licence of ${name} was not found; to distribute this build, set FERRY_LICENSE_${name}")
    set(missing_licenses ${missing_licenses} ${name} PARENT_SCOPE)
  endif()
endfunction()

# Boost and fmt ask for no notice in binaries.
ferry_install_license(CLI11 /usr/share/doc/libcli11-dev/copyright)
ferry_install_license(Highway /usr/share/doc/libhwy-dev/copyright)
ferry_install_license(nlohmann_json /usr/share/doc/nlohmann-json3-dev/copyright)
ferry_install_license(protozero /usr/share/doc/libprotozero-dev/copyright)
if(SKBUILD)
  ferry_install_license(nanobind ${nanobind_DIR}/../../nanobind-*.dist-info/licenses/LICENSE)
  # nanobind compiles it in, and ships its licence only at the top of its headers.
  file(READ ${nanobind_DIR}/../ext/robin_map/include/tsl/robin_map.h header)
  string(FIND "${header}" "*/" end)
  string(SUBSTRING "${header}" 0 ${end} notice)
  file(WRITE ${PROJECT_BINARY_DIR}/robin_map.txt "${notice}*/\n")
  ferry_install_license(robin_map ${PROJECT_BINARY_DIR}/robin_map.txt)
endif()
