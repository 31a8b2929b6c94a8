# Third-party plugins for the tests, each in a folder of its own under test-plugins/.
add_custom_target(test_plugins)

function(test_plugin name)
  ferry_add_plugin(test_plugin_${name} NAME ${name} FOLDER ${PROJECT_BINARY_DIR}/test-plugins/${name} ${ARGN})
  add_dependencies(test_plugins test_plugin_${name})
endfunction()

test_plugin(vec SOURCES vec.c)
test_plugin(too_new SOURCES too_new.c)
test_plugin(deferred SOURCES deferred.cpp MANIFEST deferred.json)
