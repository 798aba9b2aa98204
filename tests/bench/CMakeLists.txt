# The load generator, and a run of every workload at a size that takes seconds.
add_executable(bench_load load.cpp clients.cpp)
target_link_libraries(bench_load PRIVATE freshgate_codec freshgate_net)

add_executable(bench_fill_journal fill_journal.cpp)
target_link_libraries(bench_fill_journal PRIVATE freshgate_store)

add_test(NAME bench  COMMAND /usr/bin/python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/bench.py --smoke
  --build ${PROJECT_BINARY_DIR})
