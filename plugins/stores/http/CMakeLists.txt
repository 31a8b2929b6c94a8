find_package(CURL 7.84 REQUIRED)
ferry_builtin_plugin(LIBRARIES CURL::libcurl)
