// The state folder: ours alone while this object lives, and where damaged files are set aside.
#pragma once

#include <optional>
#include <string>

#include "proxy/store/files.hpp"

namespace freshgate::store {

class Folder {
 public:
  // Creates it if need be. Throws Error with a whole sentence.
  explicit Folder(const std::string& path);

  const std::string& path() const { return path_; }
  std::string database() const { return path_ + "/freshgate.db"; }

  // A note to the next start that the database is to be set aside. False if it could not be left.
  bool mark_damaged(const std::string& cause);
  std::optional<std::string> marked_damage() const;
  // Renames the database and its log, and returns the new path.
  std::string set_aside(const std::string& cause);
  // Once the database is sound, and whatever could be salvaged is in it.
  void clear_marks();
  // When another file has been put in the database's place.
  void remove_log() { remove(log_of(database())); }

 private:
  std::string aside(int number) const { return database() + ".damaged-" + std::to_string(number); }
  static std::string unfinished(const std::string& aside) { return aside + ".salvaging"; }
  void remove(const std::string& file);
  std::string mark() const { return path_ + "/freshgate.damaged"; }

  std::string path_;
  Descriptor lock_;
};

}  // namespace freshgate::store
