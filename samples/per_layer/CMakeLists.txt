cmake_minimum_required(VERSION 3.22)
project(per_layer LANGUAGES CXX)

find_package(TensorFerry REQUIRED)
ferry_add_plugin(per_layer SOURCES per_layer.cpp)
