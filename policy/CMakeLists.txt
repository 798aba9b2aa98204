find_package(date REQUIRED)
freshgate_module(policy freshgate_codec freshgate_util)
target_link_libraries(freshgate_policy PRIVATE date::date-tz)
