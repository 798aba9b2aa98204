// The keys of mosquitto.conf, from 1.4 to 2.1, and what to say of a line that the import has no use for.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "proxy/cli/import/mosquitto_conf.hpp"

namespace freshgate::cli {

// `access` keys belong to a listener under per_listener_settings.
enum class KeyScope : std::uint8_t { general, access, listener, default_listener, bridge };

struct MosquittoKey {
  std::string_view present_name() const;

  std::string_view name;  // a * at the end stands for anything
  KeyScope scope = KeyScope::general;
  ConfLine::Fate fate = ConfLine::Fate::needless;
  std::string_view remark = "it has no effect here";
  std::string_view our_value;  // that freshgate behaves as, so that nothing is lost
};

const MosquittoKey* find_mosquitto_key(std::string_view name);
std::string describe_unknown_key(std::string_view name);

// Settles the fate of a line that was not read.
void judge_unread(ConfLine& line);

}  // namespace freshgate::cli
