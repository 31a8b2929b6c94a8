ferry_builtin_plugin()
# The loops are written to be vectorised. Each product is rounded before its sum, as in the reference.
set_source_files_properties(blocks.cpp PROPERTIES COMPILE_OPTIONS "-O3;-ffp-contract=off")
