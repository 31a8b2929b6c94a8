# A private copy of OpenBLAS without threads; blas.cpp says why, and defines the wrappers.
find_library(OPENBLAS_ARCHIVE NAMES openblas-serial/libopenblas.a libopenblas.a REQUIRED)
find_path(OPENBLAS_INCLUDE_DIR openblas_config.h PATH_SUFFIXES openblas-serial openblas REQUIRED)
ferry_builtin_plugin(LIBRARIES support_lora ${OPENBLAS_ARCHIVE} MANIFEST manifest.json)
target_include_directories(plugin_lora SYSTEM PRIVATE ${OPENBLAS_INCLUDE_DIR})
target_link_options(plugin_lora PRIVATE LINKER:--wrap=blas_memory_alloc,--wrap=blas_memory_free,--wrap=getenv)
ferry_vectorise(loops.cpp)
