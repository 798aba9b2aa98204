// Preloaded into the gateway, this holds a write to its state folder back for as long as the file "text" in
// the folder FRESHGATE_TEST_DISK exists and the write contains what that holds. It says so by making "held"
// there.
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static int open_fact(const char* name, int flags) {
  char path[4096];
  snprintf(path, sizeof path, "%s/%s", getenv("FRESHGATE_TEST_DISK"), name);
  return open(path, flags | O_CLOEXEC, 0600);
}

static int is_in_state_folder(int fd) {
  char link[32];
  char path[4096] = "";
  snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
  return readlink(link, path, sizeof path - 1) > 0 && strstr(path, "/state/") != NULL;
}

static int must_wait(const void* bytes, size_t size) {
  const int fd = open_fact("text", O_RDONLY);
  if (fd < 0) return 0;
  char text[256];
  const ssize_t length = read(fd, text, sizeof text);
  close(fd);
  return length > 0 && memmem(bytes, size, text, (size_t)length) != NULL;
}

static void await_turn(int fd, const void* bytes, size_t size) {
  while (is_in_state_folder(fd) && must_wait(bytes, size)) {
    close(open_fact("held", O_WRONLY | O_CREAT));
    usleep(2000);
  }
}

ssize_t write(int fd, const void* bytes, size_t size) {
  await_turn(fd, bytes, size);
  return syscall(SYS_write, fd, bytes, size);
}

ssize_t pwrite64(int fd, const void* bytes, size_t size, off64_t offset) {
  await_turn(fd, bytes, size);
  return syscall(SYS_pwrite64, fd, bytes, size, offset);
}
