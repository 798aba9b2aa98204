// Reads it at the start, and writes it off the loop.
#include "proxy/app/control/ledger_file.hpp"

#include <array>
#include <cerrno>
#include <memory>
#include <utility>

#include <unistd.h>

#include "proxy/admin/files.hpp"
#include "proxy/log/log.hpp"
#include "util/document/document.hpp"
#include "util/text.hpp"

namespace freshgate::app {
namespace {

constexpr std::size_t max_ledger_writes = 8;
constexpr std::chrono::minutes between_sparing_saves{1};

bool is_missing(const std::string& path) {
  return access(path.c_str(), F_OK) != 0 && errno == ENOENT;
}

// An empty file beside the ledger, which shows that there has been one.
std::string witness_of(const std::string& path) {
  return path + ".begun";
}

orders::Ledger read_ledger(const std::string& path, bool restored) {
  if (is_missing(path) && is_missing(witness_of(path)))
    return restored ? orders::Ledger::after_loss(new_secret()) : orders::Ledger(new_secret());
  try {
    return orders::Ledger::read(document::read_file(path));
  } catch (const document::Error&) {
    // Not with the parser's words, which could quote the secret.
    log::error(
        "record of orders lost",
        {{"file", path},
         {"detail",
          "it cannot be read, so only an order that is given while this gateway is online will be taken"}});
    return orders::Ledger::after_loss(new_secret());
  }
}

// Returns the error.
std::string write_ledger(const std::string& path, const std::string& text) {
  try {
    admin::replace_file(path, text);
    if (is_missing(witness_of(path))) admin::replace_file(witness_of(path), "");
    return {};
  } catch (const std::runtime_error& error) {
    log::warn("record of orders not saved", {{"detail", error.what()}});
    return error.what();
  }
}

}  // namespace

std::string new_secret() {
  std::array<unsigned char, 32> bytes{};
  net::fill_random(bytes);
  return util::to_hex(bytes);
}

LedgerFile::LedgerFile(net::Loop& loop, const std::string& state_dir, bool restored)
    : path_(state_dir + "/orders.json"),
      ledger_(read_ledger(path_, restored)),
      pause_(loop, [this] { save_sparingly(); }),
      worker_(std::in_place, loop, max_ledger_writes) {
  // So that its marks outlast a restart.
  if (is_missing(path_)) write_ledger(path_, ledger_.text());
}

LedgerFile::~LedgerFile() {
  worker_.reset();
  if (saved_changes_ != changes_) write_ledger(path_, ledger_.text());
}

orders::Ledger& LedgerFile::change() {
  ++changes_;
  return ledger_;
}

void LedgerFile::save(std::function<void(const std::string&)> done) {
  const auto error = std::make_shared<std::string>("too many writes are waiting for the disk");
  const auto finish = [this, error, changes = changes_, done = std::move(done)] {
    if (error->empty()) {
      saved_changes_ = changes;
    } else if (!pause_.active()) {
      pause_.start(between_sparing_saves);
    }
    if (done) done(*error);
  };
  const auto write = [error, path = path_, text = ledger_.text()] { *error = write_ledger(path, text); };
  if (!worker_ || !worker_->submit(write, finish)) finish();
}

void LedgerFile::save_sparingly() {
  if (pause_.active() || saved_changes_ == changes_) return;
  pause_.start(between_sparing_saves);
  save();
}

}  // namespace freshgate::app
