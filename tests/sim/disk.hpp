// The real database in memory, for one run after another. Its statements are compiled only once.
#pragma once

#include <string>

#include "proxy/store/database.hpp"

namespace freshgate::sim {

class Disk {
 public:
  Disk();

  // The database, as it was when new.
  store::Database& wipe();

 private:
  store::Database database_;
  std::string wipe_script_;
};

}  // namespace freshgate::sim
