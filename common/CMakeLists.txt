# Private headers that the core, the command and the plugins share, included as "common/<file>.hpp".
find_path(HIGHWAY_INCLUDE_DIR hwy/highway.h REQUIRED)
add_library(ferry_common INTERFACE)
target_include_directories(ferry_common INTERFACE .)
target_include_directories(ferry_common SYSTEM INTERFACE ${HIGHWAY_INCLUDE_DIR})
