find_package(OpenSSL 3 REQUIRED)
ferry_builtin_plugin(LIBRARIES OpenSSL::Crypto)
