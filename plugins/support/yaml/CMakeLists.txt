find_library(YAML_CPP_LIBRARY yaml-cpp REQUIRED)
ferry_support_library(${YAML_CPP_LIBRARY})
