add_library(support_config INTERFACE)
target_include_directories(support_config INTERFACE ..)
target_link_libraries(support_config INTERFACE ferry_models)
