ferry_builtin_plugin(LIBRARIES support_lora MANIFEST manifest.json)
