ferry_builtin_plugin(MANIFEST manifest.json LIBRARIES support_config)
ferry_vectorise(blocks.cpp fp8_codes.cpp)
