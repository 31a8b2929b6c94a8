ferry_builtin_plugin(MANIFEST manifest.json LIBRARIES nlohmann_json::nlohmann_json)
