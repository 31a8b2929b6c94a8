find_library(RE2_LIBRARY re2 REQUIRED)
ferry_support_library(support_config ${RE2_LIBRARY})
