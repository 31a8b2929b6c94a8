ferry_builtin_plugin(LIBRARIES nlohmann_json::nlohmann_json)
# The JSON lexer is most of the time of opening a large header, and gains from being inlined.
set_source_files_properties(header.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
