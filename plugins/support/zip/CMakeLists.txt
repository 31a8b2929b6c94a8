find_package(ZLIB REQUIRED)
ferry_support_library(ZLIB::ZLIB)
