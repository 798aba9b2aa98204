// Mosquitto's listeners and who may use them, as `listeners` and `access`.
#pragma once

#include <string>
#include <vector>

#include "proxy/cli/import/mosquitto_conf.hpp"
#include "util/json.hpp"

namespace freshgate::cli {

struct ImportedListeners {
  util::Json listeners = util::Json::array();
  util::Json access = util::Json::object();
};

// A listener that would let in more than it did is left out. `advice` gains what belongs to no line.
ImportedListeners import_listeners(const MosquittoConf& conf, bool has_ipv6,
                                   std::vector<std::string>& advice);

}  // namespace freshgate::cli
