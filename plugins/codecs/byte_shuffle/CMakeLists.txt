# The interleaving loops are several times faster once the compiler vectorises them.
set_source_files_properties(plugin.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
ferry_builtin_plugin(MANIFEST manifest.json)
