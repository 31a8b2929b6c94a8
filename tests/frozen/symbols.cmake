# Fails unless the library exports a release's functions under that release's symbol version, and nothing but functions
# of the API. usage: cmake -DNM=PROGRAM -DLIBRARY=FILE -DKEPT=FOLDER -P symbols.cmake
cmake_minimum_required(VERSION 3.22)

cmake_path(GET KEPT FILENAME version)
file(STRINGS ${KEPT}/declarations.def promised REGEX "^FUNCTION")
list(TRANSFORM promised REPLACE "FUNCTION\\((.*)\\)" "\\1@@FERRY_${version}")
list(FILTER promised EXCLUDE REGEX "^ferry_plugin_entry@")

execute_process(COMMAND ${NM} --dynamic --defined-only ${LIBRARY} OUTPUT_VARIABLE table COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "[^ \n]+\n" exported "${table}")
list(TRANSFORM exported STRIP)
foreach(symbol IN LISTS promised)
  if(NOT symbol IN_LIST exported)
    message(SEND_ERROR "${symbol} is no longer exported")
  endif()
endforeach()
foreach(symbol IN LISTS exported)
  if(NOT symbol MATCHES "^(ferry_|FERRY_[0-9])")
    message(SEND_ERROR "${symbol} is exported, but is no part of the API")
  elseif(symbol MATCHES "^ferry_.*@FERRY_${version}$" AND NOT symbol IN_LIST promised)
    message(SEND_ERROR "${symbol} is new, so core/api/exports.map must give it a later version")
  endif()
endforeach()
