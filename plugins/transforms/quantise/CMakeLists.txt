ferry_builtin_plugin(LIBRARIES ferry_models support_ggml)
# Highway finds the kernels' file again by the include path.
target_include_directories(plugin_quantise PRIVATE .)
ferry_vectorise(fp8_kernels.cpp)
