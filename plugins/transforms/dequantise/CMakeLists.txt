ferry_builtin_plugin(MANIFEST manifest.json LIBRARIES ferry_common ferry_models support_ggml)
ferry_vectorise(blocks.cpp fp8_codes.cpp)
