ferry_support_library()
ferry_vectorise(blocks.cpp encoders.cpp kernels.cpp)
