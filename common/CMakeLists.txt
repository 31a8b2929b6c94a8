# What the core, the command and the plugins share privately, included as "common/<file>.hpp".
find_path(HIGHWAY_INCLUDE_DIR hwy/highway.h REQUIRED)
add_library(ferry_common STATIC finite.cpp json_reader.cpp)
ferry_vectorise(finite.cpp)
target_include_directories(ferry_common PUBLIC .)
target_include_directories(ferry_common SYSTEM PUBLIC ${HIGHWAY_INCLUDE_DIR})
target_link_libraries(ferry_common PUBLIC TensorFerry::sdk PRIVATE nlohmann_json::nlohmann_json)
ferry_use_precompiled_headers(ferry_common core)
