// The program's entry point.
#include <cerrno>

#include <fcntl.h>
#include <unistd.h>

#ifdef FRESHGATE_STATIC
#include <nss.h>
#include <openssl/crypto.h>
#endif

#include "proxy/app/proxy.hpp"
#include "proxy/cli/cli.hpp"
#include "proxy/cli/offline.hpp"
#include "proxy/cli/remote/remote.hpp"
#include "proxy/net/system.hpp"

namespace {

// Otherwise a socket takes the free number: output goes into it, and libuv aborts on closing it.
bool fill_standard_descriptors() {
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd) return false;
  }
  return true;
}

// The machine's settings can name plug-ins for name lookups and for OpenSSL. Those are made for its own C
// library, and crash a program that has another one in it.
void keep_plug_ins_out() {
#ifdef FRESHGATE_STATIC
  __nss_configure_lookup("hosts", "files dns");
  OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG, nullptr);
#endif
}

}  // namespace

int main(int argc, char** argv) {
  using namespace freshgate;
  if (!fill_standard_descriptors()) {
    const int error = errno;
    cli::complain("cannot open /dev/null in place of a closed standard stream: " + net::error_text(error));
    return cli::exit_bad_input;
  }
  keep_plug_ins_out();
  return cli::main(argc, argv, app::run, cli::run_remote);
}
