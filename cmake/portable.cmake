# Makes every library of the portable build a static one.

set(CMAKE_FIND_LIBRARY_SUFFIXES .a)
# What libcrypto needs.
set(CMAKE_CXX_STANDARD_LIBRARIES "-lzstd -lz")
add_compile_definitions(FRESHGATE_STATIC)

# Debian has the three below only as shared libraries. An empty file here makes find_package leave our target alone.
file(TOUCH ${CMAKE_FIND_PACKAGE_REDIRECTS_DIR}/fmt-config.cmake ${CMAKE_FIND_PACKAGE_REDIRECTS_DIR}/date-config.cmake)

add_library(fmt::fmt INTERFACE IMPORTED)
target_compile_definitions(fmt::fmt INTERFACE FMT_HEADER_ONLY)

add_library(freshgate_tz STATIC ${CMAKE_SYSROOT}/usr/src/howardhinnant-date/src/tz.cpp)
target_compile_definitions(freshgate_tz PUBLIC USE_OS_TZDB=1 HAS_REMOTE_API=0)
add_library(date::date-tz ALIAS freshgate_tz)

file(GLOB wslay_sources ${CMAKE_SYSROOT}/usr/src/wslay/lib/*.c)
add_library(freshgate_wslay STATIC ${wslay_sources})
target_compile_definitions(freshgate_wslay PRIVATE HAVE_ARPA_INET_H HAVE_NETINET_IN_H)
set_target_properties(freshgate_wslay PROPERTIES UNITY_BUILD OFF)
set(WSLAY_LIBRARY freshgate_wslay)

# The notices of all that is linked in, and the versions from which to rebuild it.
include(GNUInstallDirs)
foreach(package libc6 gcc-14-base libuv1-dev libssl-dev zlib1g-dev libzstd-dev libsqlite3-dev libllhttp-dev libcli11-dev
                libfmt-dev libwslay-dev libhowardhinnant-date-dev nlohmann-json3-dev rapidjson-dev libspdlog-dev
                libboost1.83-dev libprotozero-dev)
  file(REAL_PATH ${CMAKE_SYSROOT}/usr/share/doc/${package}/copyright notice)
  install(FILES ${notice} DESTINATION ${CMAKE_INSTALL_DOCDIR}/third-party RENAME ${package})
endforeach()
install(FILES ${CMAKE_SYSROOT}/packages.txt DESTINATION ${CMAKE_INSTALL_DOCDIR}/third-party)
