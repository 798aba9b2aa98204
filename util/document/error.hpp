// What is wrong with a document, and where.
#pragma once

#include <stdexcept>
#include <string>
#include <vector>

namespace freshgate::document {

struct Place {
  std::string file;
  int line = 0;      // from 1; 0 when the whole file is meant
  std::string path;  // such as rules[0].ttl; empty at the top
};

// "policy.json:7: rules[0].ttl: PROBLEM", leaving out the parts that are unknown.
std::string describe(const Place& place, const std::string& problem);

class Error : public std::runtime_error {
 public:
  Error(Place where, std::string what_is_wrong, std::vector<std::string> valid = {});

  Place place;
  std::string problem;
  std::vector<std::string> valid_names;  // for an unknown key or choice, all that would have been right
};

}  // namespace freshgate::document
