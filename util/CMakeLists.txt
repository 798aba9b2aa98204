find_package(nlohmann_json 3.11 REQUIRED)
find_path(RAPIDJSON_INCLUDE_DIR rapidjson/encodedstream.h REQUIRED)
freshgate_module(util nlohmann_json::nlohmann_json)
target_include_directories(freshgate_util SYSTEM PRIVATE ${RAPIDJSON_INCLUDE_DIR})
