find_package(PkgConfig REQUIRED)
pkg_check_modules(RE2 REQUIRED IMPORTED_TARGET re2)
ferry_support_library(support_config PkgConfig::RE2)
