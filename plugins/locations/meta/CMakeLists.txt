ferry_builtin_plugin(MANIFEST manifest.json)
