# CPack runs this between installing a package's files and packing them.
foreach(name IN LISTS CPACK_FERRY_MISSING_LICENSES)
  message(WARNING "The package lacks the licence of ${name}. Configure with -DFERRY_LICENSE_${name}=FILE.")
endforeach()

if(NOT CPACK_GENERATOR STREQUAL "DEB")
  return()
endif()

# Where Debian looks for these.
set(prefix ${CPACK_TEMPORARY_DIRECTORY}${CPACK_PACKAGING_INSTALL_PREFIX})
file(RENAME ${prefix}/share/doc/tensorferry/LICENSE ${prefix}/share/doc/tensorferry/copyright)
if(EXISTS ${prefix}/share/man)
  file(RENAME ${prefix}/share/zsh/site-functions ${prefix}/share/zsh/vendor-completions)
  execute_process(COMMAND gzip -9n ${prefix}/share/man/man1/ferry.1 COMMAND_ERROR_IS_FATAL ANY)
endif()

# CPack's own run of dpkg-shlibdeps would require MPI, whose plugin is loaded only for --executor mpi.
file(GLOB_RECURSE required ${prefix}/*.so ${prefix}/hdf5-reader)
file(GLOB_RECURSE optional ${prefix}/mpi.so)
list(REMOVE_ITEM required ${optional} "")
set(source_package ${CPACK_TOPLEVEL_DIRECTORY}/shlibdeps)
file(WRITE ${source_package}/debian/control "")
# This marks the package's root, so that libferry counts as its own.
file(MAKE_DIRECTORY ${CPACK_TEMPORARY_DIRECTORY}/DEBIAN)
execute_process(
  COMMAND ${CPACK_FERRY_SHLIBDEPS} -O --warnings=0 -S${CPACK_TEMPORARY_DIRECTORY} ${prefix}/bin/ferry ${required}
          -dSuggests ${optional}
  WORKING_DIRECTORY ${source_package}
  OUTPUT_VARIABLE relations COMMAND_ERROR_IS_FATAL ANY)
file(REMOVE_RECURSE ${CPACK_TEMPORARY_DIRECTORY}/DEBIAN)
foreach(field Depends Suggests)
  if(relations MATCHES "shlibs:${field}=([^\n]*)")
    string(TOUPPER ${field} field)
    set(CPACK_DEBIAN_PACKAGE_${field} ${CMAKE_MATCH_1})
  endif()
endforeach()
