cmake_minimum_required(VERSION 3.22)
project(vec LANGUAGES C)

find_package(TensorFerry REQUIRED)
ferry_add_plugin(vec SOURCES vec.c)
