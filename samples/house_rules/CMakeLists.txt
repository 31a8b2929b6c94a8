cmake_minimum_required(VERSION 3.22)
project(house_rules LANGUAGES CXX)

find_package(TensorFerry REQUIRED)
ferry_add_plugin(house_rules SOURCES house_rules.cpp MANIFEST manifest.json)
