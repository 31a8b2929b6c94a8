find_library(RE2_LIBRARY re2 REQUIRED)
ferry_support_library(ferry_models ${RE2_LIBRARY})
