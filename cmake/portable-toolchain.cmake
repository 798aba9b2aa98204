# Compiles for FRESHGATE_PORTABLE (amd64, arm64 or armhf), against what packaging/make-sysroot.sh unpacks.
# Unlike Debian's cross GCC, clang has no C library of its own that could take the sysroot's place.

list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES FRESHGATE_PORTABLE)
set(triplet_amd64 x86_64-linux-gnu)
set(triplet_arm64 aarch64-linux-gnu)
set(triplet_armhf arm-linux-gnueabihf)
set(triplet ${triplet_${FRESHGATE_PORTABLE}})

get_filename_component(CMAKE_SYSROOT ${CMAKE_CURRENT_LIST_DIR}/../build-portable/${FRESHGATE_PORTABLE}/sysroot ABSOLUTE)
if(NOT EXISTS ${CMAKE_SYSROOT}/packages.txt)
  message(FATAL_ERROR "${CMAKE_SYSROOT} holds no libraries. Run packaging/make-sysroot.sh first.")
endif()

set(CMAKE_SYSTEM_NAME Linux)
string(REGEX MATCH "^[^-]+" CMAKE_SYSTEM_PROCESSOR ${triplet})
set(CMAKE_LIBRARY_ARCHITECTURE ${triplet})
set(CMAKE_C_COMPILER clang-19)
set(CMAKE_CXX_COMPILER clang++-19)
set(CMAKE_C_COMPILER_TARGET ${triplet})
set(CMAKE_CXX_COMPILER_TARGET ${triplet})

set(CMAKE_C_FLAGS_INIT "-ffunction-sections -fdata-sections")
set(CMAKE_EXE_LINKER_FLAGS_INIT "-fuse-ld=lld -Wl,--gc-sections")
if(FRESHGATE_PORTABLE STREQUAL armhf)
  # As the libraries were compiled: without NEON, which some ARMv7 processors lack, and with 64-bit time.
  string(APPEND CMAKE_C_FLAGS_INIT " -march=armv7-a -mfpu=vfpv3-d16 -mthumb -D_TIME_BITS=64 -D_FILE_OFFSET_BITS=64")
  # glibc has no static PIE for it.
  string(APPEND CMAKE_EXE_LINKER_FLAGS_INIT " -static")
else()
  string(APPEND CMAKE_EXE_LINKER_FLAGS_INIT " -static-pie")
endif()
set(CMAKE_CXX_FLAGS_INIT ${CMAKE_C_FLAGS_INIT})

set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)
set(ENV{PKG_CONFIG_SYSROOT_DIR} ${CMAKE_SYSROOT})
set(ENV{PKG_CONFIG_LIBDIR} ${CMAKE_SYSROOT}/usr/lib/${triplet}/pkgconfig:${CMAKE_SYSROOT}/usr/share/pkgconfig)
