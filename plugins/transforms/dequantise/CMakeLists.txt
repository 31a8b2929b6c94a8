ferry_builtin_plugin(MANIFEST manifest.json LIBRARIES support_config)
# The loops are written to be vectorised. Each product is rounded before its sum, as in the reference.
set_source_files_properties(blocks.cpp fp8_codes.cpp PROPERTIES COMPILE_OPTIONS "-O3;-ffp-contract=off;-fno-trapping-math")
