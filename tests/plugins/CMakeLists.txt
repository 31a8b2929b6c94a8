# Third-party plugins for the tests, each in a folder of its own under test-plugins/.
add_custom_target(test_plugins)
add_compile_options(-O0)

function(test_plugin name)
  ferry_add_plugin(test_plugin_${name} NAME ${name} FOLDER ${PROJECT_BINARY_DIR}/test-plugins/${name} ${ARGN})
  add_dependencies(test_plugins test_plugin_${name})
endfunction()

test_plugin(too_new SOURCES too_new.c)
test_plugin(deferred SOURCES deferred.cpp MANIFEST deferred.json)
test_plugin(faulty SOURCES faulty.cpp)
test_plugin(crashes_at_start SOURCES crashes_at_start.c)
test_plugin(refuses_to_start SOURCES refuses_to_start.c)
test_plugin(stale_manifest SOURCES deferred.cpp MANIFEST stale_manifest.json)

# It is preloaded, and so comes before a sanitizer's runtime.
add_library(file_faults MODULE file_faults.c)
target_compile_options(file_faults PRIVATE -fno-sanitize=all)
target_link_options(file_faults PRIVATE -fno-sanitize=all)
target_link_libraries(file_faults PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(file_faults PROPERTIES PREFIX "" C_VISIBILITY_PRESET default
                                             LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-plugins)
add_dependencies(test_plugins file_faults)

# The samples are built here too, so that warnings and the linter cover them. Their find_package finds an empty
# package, since this build has its targets already.
set(TensorFerry_DIR ${CMAKE_CURRENT_BINARY_DIR}/package)
file(CONFIGURE OUTPUT ${TensorFerry_DIR}/TensorFerryConfig.cmake CONTENT "")
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/samples/bin)
add_subdirectory(${PROJECT_SOURCE_DIR}/samples ${PROJECT_BINARY_DIR}/samples)
add_dependencies(test_plugins vec slab clip per_layer house_rules shm)
