# Builds every sample. Each folder is also a project of its own, to copy and start from.
cmake_minimum_required(VERSION 3.22)
project(TensorFerrySamples LANGUAGES C CXX)

foreach(sample slab vec clip per_layer house_rules shared_memory merge stream_blocks)
  add_subdirectory(${sample})
endforeach()
