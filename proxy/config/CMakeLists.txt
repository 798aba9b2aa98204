freshgate_module(config freshgate_orders freshgate_policy freshgate_net)
find_package(OpenSSL REQUIRED)
target_link_libraries(freshgate_config PRIVATE OpenSSL::Crypto)
