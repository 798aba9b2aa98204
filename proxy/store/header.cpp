// The fields of SQLite's header that are the same in every database of ours.
#include "proxy/store/header.hpp"

#include <cerrno>
#include <string_view>

#include <endian.h>
#include <fcntl.h>
#include <unistd.h>

#include "proxy/store/schema.hpp"

namespace freshgate::store {
namespace {

using namespace std::literals;

constexpr std::size_t header_size = 100;
constexpr std::uint64_t page_size = 4096;
constexpr std::size_t page_count_at = 28;
constexpr std::size_t application_id_at = 68;

struct Field {
  std::size_t at;
  std::string_view name;
  std::string_view usual;
  std::string_view other = usual;  // in a file that is new, or that was rebuilt from a dump
};

constexpr Field fields_of_header[] = {
    {0, "signature", "SQLite format 3\0"sv},
    {16, "page size", "\x10\0"sv},
    {18, "write version", "\2", "\1"},
    {19, "read version", "\2", "\1"},
    {20, "page layout", "\0\x40\x20\x20"sv},
    {44, "schema format", "\0\0\0\4"sv, "\0\0\0\0"sv},
    {56, "text encoding", "\0\0\0\1"sv, "\0\0\0\0"sv},
};

}  // namespace

Header::Header(const std::string& path) : bytes_(header_size, '\0') {
  const Descriptor file(path, O_RDONLY);
  const ssize_t size = file.get() < 0 ? -1 : ::read(file.get(), bytes_.data(), bytes_.size());
  if (size < 0 && errno != ENOENT) throw system_failure("cannot read it", errno);
  bytes_.resize(size < 0 ? 0 : size);
}

std::optional<std::string> Header::flaw() const {
  if (bytes_.size() < header_size) return "it is cut short, within its header";
  for (const Field& field : fields_of_header) {
    const std::string_view found = std::string_view(bytes_).substr(field.at, field.usual.size());
    if (found != field.usual && found != field.other)
      return "the " + std::string(field.name) + " in its header is wrong";
  }
  return std::nullopt;
}

std::uint32_t Header::number_at(std::size_t offset) const {
  std::uint32_t number = 0;
  if (bytes_.size() == header_size) {
    for (const unsigned char byte : bytes_.substr(offset, sizeof number)) number = number << 8U | byte;
  }
  return number;
}

std::uint64_t Header::stated_size() const {
  return number_at(page_count_at) * page_size;
}

std::int64_t Header::stated_application_id() const {
  return number_at(application_id_at);
}

bool is_backup(const std::string& path) {
  return Header(path).stated_application_id() == backup_id;
}

void set_application_id(const std::string& path, std::int64_t id) {
  const std::uint32_t bytes = htobe32(static_cast<std::uint32_t>(id));
  const Descriptor file(path, O_WRONLY);
  if (file.get() < 0 || ::pwrite(file.get(), &bytes, sizeof bytes, application_id_at) != sizeof bytes ||
      ::fsync(file.get()) != 0) {
    const int number = errno;
    throw system_failure("cannot write " + path, number);
  }
}

MendedHeader::MendedHeader(const std::string& path) : path_(path), found_(path) {
  if (!found_.flaw()) return;
  std::string bytes = found_.bytes_;
  bytes.resize(header_size);
  for (const Field& field : fields_of_header) bytes.replace(field.at, field.usual.size(), field.usual);
  if (!write(bytes)) throw system_failure("cannot mend its header", errno);
}

MendedHeader::~MendedHeader() {
  if (found_.flaw()) write(found_.bytes_);
}

// Fewer bytes than a header are the whole file.
bool MendedHeader::write(const std::string& bytes) const {
  const Descriptor file(path_, O_WRONLY | O_CREAT | (bytes.size() < header_size ? O_TRUNC : 0));
  return file.get() >= 0 && ::write(file.get(), bytes.data(), bytes.size()) == std::ssize(bytes);
}

}  // namespace freshgate::store
