find_package(fmt REQUIRED)
find_package(spdlog REQUIRED)
freshgate_module(log fmt::fmt Threads::Threads)
# Compiled in, because the names of its levels are set at compile time.
target_link_libraries(freshgate_log PRIVATE spdlog::spdlog_header_only)
target_compile_options(freshgate_log PRIVATE -include ${CMAKE_CURRENT_SOURCE_DIR}/level_names.hpp)
