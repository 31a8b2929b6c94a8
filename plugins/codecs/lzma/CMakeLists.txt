find_package(LibLZMA REQUIRED)
ferry_builtin_plugin(LIBRARIES LibLZMA::LibLZMA)
