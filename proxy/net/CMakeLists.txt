include(${PROJECT_SOURCE_DIR}/cmake/llhttp.cmake)
pkg_check_modules(LIBUV REQUIRED IMPORTED_TARGET libuv)
find_package(OpenSSL 3.0 REQUIRED)
find_library(WSLAY_LIBRARY wslay REQUIRED)
find_path(WSLAY_INCLUDE_DIR wslay/wslay.h REQUIRED)

freshgate_module(net PkgConfig::LIBUV OpenSSL::SSL OpenSSL::Crypto ${WSLAY_LIBRARY} Threads::Threads)
target_include_directories(freshgate_net SYSTEM PRIVATE ${WSLAY_INCLUDE_DIR})
# It has to be the first to include OpenSSL.
set_source_files_properties(websocket_upgrade.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# The kernel's TCP header clashes with the C library's.
set_source_files_properties(meter.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(freshgate_net PRIVATE freshgate_llhttp)
