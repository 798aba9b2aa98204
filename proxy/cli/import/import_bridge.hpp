// One `connection` of Mosquitto's, as an upstream with `login` and `bridge`.
#pragma once

#include <string>

#include "proxy/cli/import/mosquitto_conf.hpp"
#include "util/json.hpp"

namespace freshgate::cli {

struct ImportedBridge {
  util::Json upstream;
  ConfLine* password = nullptr;  // whose value belongs in `password_file`
};

// Mosquitto's default client id has the machine's `host_name` in it.
ImportedBridge import_bridge(const ConfSection& connection, const std::string& host_name,
                             const std::string& password_file);

}  // namespace freshgate::cli
