ferry_builtin_plugin()
# Highway finds the kernels' file again by the include path.
target_include_directories(plugin_merge_methods PRIVATE .)
ferry_vectorise(kernels.cpp)
