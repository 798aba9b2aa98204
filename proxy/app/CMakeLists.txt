find_package(OpenSSL REQUIRED)
freshgate_module(app freshgate_admin freshgate_cli freshgate_core freshgate_store freshgate_config freshgate_net
                 freshgate_log)
target_link_libraries(freshgate_app PRIVATE OpenSSL::Crypto)

add_executable(freshgate main.cpp)
target_link_libraries(freshgate PRIVATE freshgate_app)
