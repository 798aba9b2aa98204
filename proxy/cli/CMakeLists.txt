find_package(CLI11 REQUIRED)
freshgate_module(cli freshgate_admin freshgate_config)
target_link_libraries(freshgate_cli PRIVATE CLI11::CLI11)
# Arguments are parsed once; optimising CLI11 would only lengthen the build.
set_source_files_properties(arguments.cpp PROPERTIES COMPILE_OPTIONS -O0)
set_source_files_properties(cli.cpp PROPERTIES COMPILE_DEFINITIONS FRESHGATE_VERSION="${PROJECT_VERSION}")
