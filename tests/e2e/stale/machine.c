// Preloaded into the gateway, this stands in for what a test cannot do to the machine: reboot it, and have
// the kernel call its clock synchronised. The facts are files in the folder FRESHGATE_TEST_MACHINE.
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/timex.h>
#include <time.h>
#include <unistd.h>

static int open_fact(const char* name) {
  char path[4096];
  snprintf(path, sizeof path, "%s/%s", getenv("FRESHGATE_TEST_MACHINE"), name);
  return (int)syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
}

static long number(const char* name) {
  char text[32] = "";
  const int fd = open_fact(name);
  syscall(SYS_read, fd, text, sizeof text - 1);
  syscall(SYS_close, fd);
  return atol(text);
}

int open(const char* path, int flags, ...) {
  if (strcmp(path, "/proc/sys/kernel/random/boot_id") == 0) return open_fact("boot_id");
  va_list rest;
  va_start(rest, flags);
  const int mode = (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, int) : 0;
  va_end(rest);
  return (int)syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}

int open64(const char* path, int flags, ...) __attribute__((alias("open")));

// As under chrony without rtcsync, which leaves the flag set and only keeps the error bound low.
int adjtimex(struct timex* state) {
  *state = (struct timex){.status = STA_UNSYNC, .maxerror = number("synchronised") ? 50000 : 16000000};
  return TIME_ERROR;
}

int clock_gettime(clockid_t clock, struct timespec* time) {
  const int result = (int)syscall(SYS_clock_gettime, clock, time);
  if (clock == CLOCK_BOOTTIME) time->tv_sec -= number("booted_at");
  if (clock == CLOCK_REALTIME) time->tv_sec += number("skipped");
  return result;
}
