// The count is eight bytes, then their complement. Eight more say whether the disk was stuck.
#include "proxy/store/witness.hpp"

#include <array>
#include <cerrno>
#include <utility>

#include <endian.h>
#include <fcntl.h>
#include <unistd.h>

namespace freshgate::store {

Witness::Witness(const std::string& folder) : path_(folder + "/freshgate.commits") {
  const Descriptor file(path_, O_RDONLY);
  std::array<std::uint64_t, 3> words{};
  if (file.get() >= 0 && ::read(file.get(), words.data(), sizeof words) == sizeof words &&
      words[0] == ~words[1]) {
    commits_ = le64toh(words[0]);
    commits_behind_ = words[2] != 0 ? 1 : 0;
  }
}

void Witness::set(std::uint64_t commits) {
  if (commits < commits_) {
    const int file = open();
    if (file < 0 || ::ftruncate(file, 0) != 0 || ::fsync(file) != 0) {
      const int number = errno;
      throw system_failure("cannot reset " + path_, number);
    }
  }
  if (std::exchange(commits_, commits) != commits) write();
}

void Witness::count_one() {
  ++commits_;
  if (commits_behind_ > 0) --commits_behind_;
  write();
}

void Witness::note_stuck() {
  commits_behind_ = 2;
  if (write()) ::fdatasync(open());
}

int Witness::open() {
  if (!file_ || file_->get() < 0) file_.emplace(path_, O_WRONLY | O_CREAT);
  return file_->get();
}

// This can fail, as on a full disk. A count that stayed behind would deny that the gateway heard of the
// commit.
bool Witness::write() {
  const std::array<std::uint64_t, 3> words{htole64(commits_), ~htole64(commits_), commits_behind_};
  if (::pwrite(open(), words.data(), sizeof words, 0) == sizeof words) return true;
  ::unlink(path_.c_str());
  file_.reset();
  return false;
}

}  // namespace freshgate::store
