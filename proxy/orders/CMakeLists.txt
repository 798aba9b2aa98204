find_package(OpenSSL REQUIRED)
freshgate_module(orders freshgate_util)
target_link_libraries(freshgate_orders PRIVATE OpenSSL::Crypto)
