cmake_minimum_required(VERSION 3.22)
project(merge LANGUAGES CXX)

find_package(TensorFerry REQUIRED)
add_executable(merge merge.cpp)
target_link_libraries(merge PRIVATE TensorFerry::ferry)
