ferry_builtin_plugin()
