ferry_vectorise(plugin.cpp)
ferry_builtin_plugin()
