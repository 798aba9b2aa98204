// Real files for the configuration tests, and what loading them throws.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

#include <doctest/doctest.h>
#include <unistd.h>

namespace freshgate::config::testing {

class Folder {
 public:
  Folder() { REQUIRE(mkdtemp(path.data()) != nullptr); }
  ~Folder() {
    for (const std::string& file : files_) unlink(file.c_str());
    rmdir(path.c_str());
  }

  std::string write(const std::string& name, const std::string& text) {
    files_.push_back(path + "/" + name);
    std::FILE* file = std::fopen(files_.back().c_str(), "w");
    REQUIRE(file != nullptr);
    std::fputs(text.c_str(), file);
    std::fclose(file);
    return files_.back();
  }

  std::string path = "/tmp/freshgate-config-XXXXXX";

 private:
  std::vector<std::string> files_;
};

template <typename Action>
std::string error_of(Action action) {
  try {
    action();
  } catch (const std::exception& error) {
    return error.what();
  }
  return "no error";
}

}  // namespace freshgate::config::testing
