# Compiler settings shared by every folder, and the function that turns a folder into a library.

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)

set(CMAKE_C_FLAGS_RELEASE "-O2 -DNDEBUG -fstack-protector-strong -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2")
set(CMAKE_CXX_FLAGS_RELEASE "${CMAKE_C_FLAGS_RELEASE}")
set(CMAKE_EXE_LINKER_FLAGS_RELEASE "-Wl,-z,relro,-z,now")

# On 32-bit gateways, stat and statvfs would otherwise fail for large files and disks.
add_compile_definitions(_FILE_OFFSET_BITS=64)

add_library(freshgate_options INTERFACE)
target_include_directories(freshgate_options INTERFACE ${PROJECT_SOURCE_DIR})
# Designated initialisers leave members at their defaults on purpose.
target_compile_options(freshgate_options INTERFACE
  $<$<COMPILE_LANGUAGE:CXX>:-Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wno-sign-conversion
    -Wnon-virtual-dtor -Wno-missing-field-initializers>)
# GCC 12 reports overlaps that cannot happen inside std::string (GCC bug 105329).
target_compile_options(freshgate_options INTERFACE $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-restrict>)
if(FRESHGATE_WERROR)
  target_compile_options(freshgate_options INTERFACE $<$<COMPILE_LANGUAGE:CXX>:-Werror>)
endif()
if(FRESHGATE_SANITIZE OR FRESHGATE_FUZZ)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  # This check opens a pipe, and so raises a false alarm when descriptors have run out.
  add_compile_options(-fno-sanitize=vptr)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=address,undefined)
endif()
if(FRESHGATE_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()

# freshgate_module(NAME [LIBRARIES...]): every .cpp below this folder becomes freshgate_NAME.
function(freshgate_module name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  add_library(freshgate_${name} STATIC ${sources})
  target_link_libraries(freshgate_${name} PUBLIC freshgate_options ${ARGN})
endfunction()
