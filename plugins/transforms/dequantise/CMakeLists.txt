ferry_builtin_plugin(LIBRARIES ferry_models support_ggml)
ferry_vectorise(blocks.cpp fp8_codes.cpp)
