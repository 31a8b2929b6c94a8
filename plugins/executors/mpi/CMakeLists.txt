find_package(MPI COMPONENTS C QUIET)
if(MPI_C_FOUND)
  ferry_builtin_plugin(LIBRARIES MPI::MPI_C)
  target_compile_definitions(plugin_mpi PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
  # MPI libraries leave threads and exit handlers behind, so they must never be unloaded.
  target_link_options(plugin_mpi PRIVATE LINKER:-z,nodelete)
  # A distribution's MPI is linked through a folder of its own, which an installed plugin has no need to search.
  if(MPI_C_LIBRARIES MATCHES "^/usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}/")
    set_target_properties(plugin_mpi PROPERTIES INSTALL_RPATH_USE_LINK_PATH OFF)
  endif()
else()
  message(STATUS "No MPI was found, so the mpi executor is not built")
endif()
