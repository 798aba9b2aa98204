# One test program for each folder here; the folder's name is the module it tests.
find_package(doctest REQUIRED)

add_library(freshgate_test_main STATIC main.cpp)
target_link_libraries(freshgate_test_main PUBLIC freshgate_options doctest::doctest)
target_compile_definitions(freshgate_test_main PUBLIC
  DOCTEST_CONFIG_SUPER_FAST_ASSERTS FRESHGATE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

foreach(module util codec policy log core store net orders config traffic admin cli app)
  file(GLOB sources CONFIGURE_DEPENDS ${module}/*.cpp)
  if(sources)
    add_executable(test_${module} ${sources})
    # Optimising test bodies costs minutes of build time and finds nothing.
    target_compile_options(test_${module} PRIVATE -O0)
    target_link_libraries(test_${module} PRIVATE freshgate_test_main freshgate_${module})
    add_test(NAME ${module} COMMAND test_${module})
  endif()
endforeach()
