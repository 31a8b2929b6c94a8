# The Python package. A wheel holds the whole installed tree in the package's folder. Any other build lays the package
# out in python/ of the build folder, with links to its sources.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

set(package ${PROJECT_BINARY_DIR}/python/tensorferry)
file(GLOB sources CONFIGURE_DEPENDS binding/*.cpp)
nanobind_add_module(python_native STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN tensorferry ${sources})
target_link_libraries(python_native PRIVATE TensorFerry::ferry)
set_target_properties(python_native PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package}
                                               INSTALL_RPATH "$ORIGIN/${CMAKE_INSTALL_LIBDIR}")
# A RUNPATH would hide the interpreter's own RPATH, so under conda the system's older libstdc++ would be loaded, and torch
# could then not be imported.
target_link_options(python_native PRIVATE LINKER:--disable-new-dtags)
# nanobind's own sources are not ours to check.
get_target_property(nanobind_library python_native LINK_LIBRARIES)
list(FILTER nanobind_library INCLUDE REGEX "^nanobind-static")
set_target_properties(${nanobind_library} PROPERTIES EXPORT_COMPILE_COMMANDS OFF UNITY_BUILD OFF)
target_compile_options(${nanobind_library} PRIVATE -w)
add_dependencies(product python_native)

if(SKBUILD)
  # A wheel would store each link to the library as another copy.
  set_property(TARGET ferry PROPERTY VERSION)
  set_property(TARGET ferry PROPERTY SOVERSION)
  install(TARGETS python_native LIBRARY DESTINATION .)
else()
  file(MAKE_DIRECTORY ${package})
  file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${package}/bin SYMBOLIC)
  file(GLOB files CONFIGURE_DEPENDS tensorferry/*.py*)
  foreach(file IN LISTS files ITEMS ${CMAKE_CURRENT_SOURCE_DIR}/tensorferry/py.typed)
    cmake_path(GET file FILENAME name)
    file(CREATE_LINK ${file} ${package}/${name} SYMBOLIC)
  endforeach()
endif()
