// Reads the machine's clocks for the session machines.
#pragma once

#include "core/model/time.hpp"
#include "proxy/net/system.hpp"

namespace freshgate::app {

class MachineClocks {
 public:
  core::Clocks read() {
    const net::Millis now = net::boot_now();
    const net::Millis wall = net::wall_now();
    // Asking the kernel is a system call. Setting the clock voids its error bound, so a step asks again at
    // once.
    if (now >= ask_again_at_ || std::chrono::abs(wall - now - offset_) > step) {
      synchronised_ = net::clock_synchronised();
      ask_again_at_ = now + std::chrono::seconds(1);
      offset_ = wall - now;
    }
    return {now, core::UnixTime(wall), synchronised_};
  }

 private:
  static constexpr net::Millis step{100};

  net::Millis ask_again_at_{0};
  net::Millis offset_{0};
  bool synchronised_ = false;
};

}  // namespace freshgate::app
