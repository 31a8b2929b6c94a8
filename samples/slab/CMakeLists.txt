cmake_minimum_required(VERSION 3.22)
project(slab LANGUAGES CXX)

find_package(TensorFerry REQUIRED)
ferry_add_plugin(slab SOURCES slab.cpp)
