cmake_minimum_required(VERSION 3.22)
project(stream_blocks LANGUAGES CXX)

find_package(TensorFerry REQUIRED)
add_executable(stream_blocks stream_blocks.cpp)
target_link_libraries(stream_blocks PRIVATE TensorFerry::ferry)
