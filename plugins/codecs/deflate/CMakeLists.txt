find_package(ZLIB REQUIRED)
ferry_builtin_plugin(LIBRARIES ZLIB::ZLIB)
