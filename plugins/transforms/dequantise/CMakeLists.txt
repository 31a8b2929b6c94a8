ferry_builtin_plugin(MANIFEST manifest.json LIBRARIES ferry_common support_config support_ggml)
ferry_vectorise(blocks.cpp fp8_codes.cpp)
