# The cuda location against a stand-in for NVIDIA's driver. It is a program of its own, because the stand-in has the
# driver's name, and so is the only driver in the process.
find_package(CUDAToolkit QUIET)
if(NOT CUDAToolkit_FOUND)
  return()
endif()

add_library(fake_cuda_driver SHARED fake_driver.cpp)
target_include_directories(fake_cuda_driver SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
set_target_properties(fake_cuda_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1 CXX_VISIBILITY_PRESET default
                                                  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_executable(cuda_tests location_test.cpp)
target_link_libraries(cuda_tests PRIVATE test_support fake_cuda_driver)
# Unlike a RUNPATH, an RPATH comes before a real driver on LD_LIBRARY_PATH.
target_link_options(cuda_tests PRIVATE LINKER:--disable-new-dtags)
set_target_properties(cuda_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_dependencies(cuda_tests product)
doctest_discover_tests(cuda_tests TEST_PREFIX "cuda: " PROPERTIES TIMEOUT ${test_seconds})
