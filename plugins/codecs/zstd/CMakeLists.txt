find_package(PkgConfig REQUIRED)
pkg_check_modules(ZSTD REQUIRED IMPORTED_TARGET libzstd)
ferry_builtin_plugin(LIBRARIES PkgConfig::ZSTD)
