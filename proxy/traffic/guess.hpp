// One part of a suggested policy, and why it is there.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "proxy/traffic/fields.hpp"

namespace freshgate::traffic {

struct Guess {
  enum class Kind : std::uint8_t { system, command, state };
  struct Time {
    Place place;
    std::string text;
    core::UnixTime fresh_at;  // a moment at which a command with that text is in time
  };

  Kind kind = Kind::command;
  std::string name;  // of a ready policy, or for the rule
  std::vector<std::string> topics;
  util::Json keys = util::Json::object();  // the rest of a rule
  std::vector<std::string> reasons;        // sentences
  std::vector<std::string> doubts;         // what its user should check
  std::optional<Sample> example;           // a message that falls under it, for the tests
  std::optional<Time> time;                // likewise
};

// A sample with its values.
struct Reading {
  const Tally* tally = nullptr;
  const Sample* sample = nullptr;
  Fields fields;
};
using Readings = std::vector<Reading>;  // oldest first

// Each adds its keys and sentences to a command's guess.
Duration guess_ttl(const Expiries& expiries, std::uint64_t messages, Guess& guess);   // guess_life.cpp
void guess_timestamp(const Readings& commands, Duration ttl, Guess& guess);           // guess_life.cpp
void guess_id(const Readings& commands, Duration ttl, Guess& guess);                  // guess_answer.cpp
void guess_reply(const Readings& commands, const Readings& published, Guess& guess);  // guess_answer.cpp

}  // namespace freshgate::traffic
