cmake_minimum_required(VERSION 3.22)
project(shared_memory LANGUAGES CXX)

find_package(TensorFerry REQUIRED)
ferry_add_plugin(shm SOURCES shm.cpp LIBRARIES rt)

add_executable(share share.cpp)
target_link_libraries(share PRIVATE TensorFerry::ferry)
