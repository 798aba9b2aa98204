cmake_minimum_required(VERSION 3.22)
project(freshgate VERSION 0.1.0 LANGUAGES C CXX)

option(FRESHGATE_TESTS "Build the unit tests, the simulator and the benchmark tools" OFF)
option(FRESHGATE_WERROR "Treat compiler warnings as errors" OFF)
option(FRESHGATE_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(FRESHGATE_FUZZ "Build the libFuzzer targets (needs clang)" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_UNITY_BUILD_BATCH_SIZE 16)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

include(cmake/modules.cmake)
if(FRESHGATE_PORTABLE)
  include(cmake/portable.cmake)
endif()

foreach(folder util codec policy core proxy/log proxy/store proxy/net proxy/orders proxy/config
               proxy/traffic proxy/admin proxy/cli proxy/app)
  add_subdirectory(${folder})
endforeach()

if(FRESHGATE_TESTS)
  enable_testing()
  add_subdirectory(tests/unit)
  add_subdirectory(tests/sim)
  add_subdirectory(tests/bench)
endif()
if(FRESHGATE_FUZZ)
  add_subdirectory(tests/fuzz)
endif()

include(cmake/install.cmake)
