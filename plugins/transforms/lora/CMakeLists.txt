ferry_builtin_plugin(LIBRARIES support_gguf_vocab support_lora)
# Highway finds the kernel's file again by the include path.
target_include_directories(plugin_lora PRIVATE .)
ferry_vectorise(loops.cpp product_kernel.cpp)
