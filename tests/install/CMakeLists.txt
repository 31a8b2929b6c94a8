# A program that links a sanitized libferry must be sanitized too.
string(TOUPPER "${CMAKE_BUILD_TYPE}" build_type)
string(REGEX MATCH "-fsanitize=[^ ]+" sanitizers "${CMAKE_CXX_FLAGS} ${CMAKE_CXX_FLAGS_${build_type}}")

set(name "install: a moved tree builds and runs the samples and the tutorial")
add_test(NAME ${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run.sh ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR}
                              ${CMAKE_INSTALL_LIBDIR})
set(environment CC=${CMAKE_C_COMPILER} CXX=${CMAKE_CXX_COMPILER} LDFLAGS=${sanitizers} CMAKE_GENERATOR=${CMAKE_GENERATOR})
set_tests_properties(${name} PROPERTIES TIMEOUT 600 PROCESSORS 2 ENVIRONMENT "${environment}")

# A sanitized build is not one to package.
if(PROJECT_IS_TOP_LEVEL AND NOT sanitizers)
  foreach(generator TGZ DEB)
    set(name "install: the ${generator} package converts a checkpoint")
    add_test(NAME ${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/package.sh ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR}
                                  ${generator})
    set_tests_properties(${name} PROPERTIES TIMEOUT 600 SKIP_RETURN_CODE 77)
  endforeach()
endif()
