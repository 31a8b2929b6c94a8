cmake_minimum_required(VERSION 3.22)
project(clip LANGUAGES CXX)

find_package(TensorFerry REQUIRED)
ferry_add_plugin(clip SOURCES clip.cpp)
