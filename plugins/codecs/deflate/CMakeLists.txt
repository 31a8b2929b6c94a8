find_package(ZLIB REQUIRED)
ferry_builtin_plugin(MANIFEST manifest.json LIBRARIES ZLIB::ZLIB)
