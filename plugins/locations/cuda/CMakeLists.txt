find_package(CUDAToolkit QUIET)
if(CUDAToolkit_FOUND)
  # Only the toolkit's cuda.h is used. The driver is loaded when a GPU is first needed.
  ferry_builtin_plugin(LIBRARIES ${CMAKE_DL_LIBS})
  target_include_directories(plugin_cuda SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
else()
  message(STATUS "No CUDA toolkit was found, so the cuda location is not built")
endif()
