# The portable build for 64-bit Arm, without further options.

set(FRESHGATE_PORTABLE arm64 CACHE STRING "")
include(${CMAKE_CURRENT_LIST_DIR}/portable-toolchain.cmake)
