find_package(CLI11 2.1 REQUIRED)
find_package(fmt REQUIRED)

# No folder of the core is on the include path, so the command can reach it only through the embedding API.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(ferry_commands OBJECT ${sources})
target_include_directories(ferry_commands PRIVATE .)
target_link_libraries(ferry_commands PUBLIC TensorFerry::ferry ferry_common ferry_models CLI11::CLI11 fmt::fmt-header-only
                                            Threads::Threads ${CMAKE_DL_LIBS})
target_compile_options(ferry_commands PRIVATE ${FERRY_RUNS_ONCE})
# After fmt's "#pragma GCC pop_options", GCC 12 optimises fully whatever follows, which takes twice as long.
target_compile_options(ferry_commands PRIVATE "-DFMT_GCC_PRAGMA(text)=")
ferry_unity_by_folder(ferry_commands)
ferry_use_precompiled_headers(ferry_commands core)

add_executable(ferry_cli)
target_link_libraries(ferry_cli PRIVATE ferry_commands)
target_link_options(ferry_cli PRIVATE ${FERRY_LOADS_QUICKLY})
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
# The build tree's library is in lib/, wherever it is to be installed.
set(library_folders "$ORIGIN/${bin_to_lib}" "$ORIGIN/../lib")
list(REMOVE_DUPLICATES library_folders)
set_target_properties(ferry_cli PROPERTIES OUTPUT_NAME ferry EXPORT_NAME cli INSTALL_RPATH "${library_folders}")
# A search path that CMake is to rewrite on installing ends in an empty entry, which stands for the working folder.
set_target_properties(ferry_cli ferry PROPERTIES BUILD_WITH_INSTALL_RPATH ON)
install(TARGETS ferry_cli EXPORT TensorFerry)
add_dependencies(product ferry_cli)
