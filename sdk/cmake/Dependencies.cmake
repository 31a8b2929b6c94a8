# Names all the missing dependencies at once, as Debian packages. MPI and CUDA are optional: without them their plugins
# are left out.
function(ferry_check_dependencies)
  set(headers
      boost/dll.hpp=libboost-dev
      CLI/CLI.hpp=libcli11-dev
      archive.h=libarchive-dev
      curl/curl.h=libcurl4-openssl-dev
      expat.h=libexpat1-dev
      fmt/core.h=libfmt-dev
      hdf5.h=libhdf5-dev
      hwy/highway.h=libhwy-dev
      libdeflate.h=libdeflate-dev
      lzma.h=liblzma-dev
      nlohmann/json.hpp=nlohmann-json3-dev
      openssl/evp.h=libssl-dev
      protozero/pbf_reader.hpp=libprotozero-dev
      re2/re2.h=libre2-dev
      yaml-cpp/yaml.h=libyaml-cpp-dev
      zlib.h=zlib1g-dev
      zstd.h=libzstd-dev)
  if(FERRY_BUILD_TESTS)
    list(APPEND headers doctest/doctest.h=doctest-dev)
  endif()

  set(missing "")
  foreach(pair IN LISTS headers)
    string(REPLACE = ";" pair ${pair})
    list(POP_FRONT pair header package)
    unset(folder)
    find_path(folder ${header} PATH_SUFFIXES hdf5/serial NO_CACHE)
    if(NOT folder)
      string(APPEND missing " ${package}")
    endif()
  endforeach()
  find_package(PkgConfig QUIET)
  if(NOT PkgConfig_FOUND)
    string(APPEND missing " pkg-config")
  endif()
  if(FERRY_BUILD_PYTHON)
    find_package(Python QUIET COMPONENTS Interpreter Development.Module)
    if(NOT Python_FOUND)
      string(APPEND missing " python3-dev")
    endif()
  endif()

  if(missing)
    message(FATAL_ERROR "TensorFerry needs libraries that were not found. On Debian or Ubuntu, run:\n"
                        "  sudo apt-get install${missing}\n" "If they lie elsewhere, set CMAKE_PREFIX_PATH.")
  endif()
endfunction()

ferry_check_dependencies()
