find_package(OpenSSL REQUIRED)

# The dashboard and the API's description become string literals.
file(GLOB assets CONFIGURE_DEPENDS page/*.html page/*.css page/*.js page/*.svg)
list(APPEND assets ${PROJECT_SOURCE_DIR}/docs/openapi.json)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${assets})
set(lookups "")
foreach(asset ${assets})
  get_filename_component(name ${asset} NAME)
  file(READ ${asset} bytes HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${bytes}")
  string(APPEND lookups "  if (name == \"${name}\") return \"${bytes}\"sv;\n")
endforeach()
configure_file(assets.cpp.in assets.cpp @ONLY)

freshgate_module(admin freshgate_core freshgate_store freshgate_config freshgate_traffic freshgate_net freshgate_log)
target_sources(freshgate_admin PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/assets.cpp)
target_link_libraries(freshgate_admin PRIVATE OpenSSL::Crypto)
target_compile_definitions(freshgate_admin PRIVATE FRESHGATE_VERSION="${PROJECT_VERSION}")
