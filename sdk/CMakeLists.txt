add_library(ferry_sdk INTERFACE)
add_library(TensorFerry::sdk ALIAS ferry_sdk)
target_include_directories(ferry_sdk INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_compile_features(ferry_sdk INTERFACE cxx_std_20)
set_target_properties(ferry_sdk PROPERTIES EXPORT_NAME sdk)

install(TARGETS ferry_sdk EXPORT TensorFerry INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/ferry TYPE INCLUDE)

include(cmake/FerryAddPlugin.cmake)
