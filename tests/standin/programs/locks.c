// Preloaded, it gives a process the file locks of a cluster's file system.
//   LOCKS=none  every lock is refused, as on Lustre without the flock option
//   LOCKS=nfs   an exclusive flock needs a descriptor that can write
//   LOCKS=local every lock is granted, as when its holder is on another host
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/syscall.h>
#include <unistd.h>

static int is(const char* kind) { return !strcmp(getenv("LOCKS"), kind); }

int flock(int file, int how) {
  if (is("none")) return errno = ENOSYS, -1;
  if (is("nfs") && how & LOCK_EX && (syscall(SYS_fcntl, file, F_GETFL) & O_ACCMODE) == O_RDONLY) return errno = EBADF, -1;
  return is("local") ? 0 : syscall(SYS_flock, file, how);
}

int fcntl(int file, int command, ...) {
  va_list rest;
  va_start(rest, command);
  const long argument = va_arg(rest, long);
  va_end(rest);
  if (is("none") && (command == F_SETLK || command == F_SETLKW || command == F_GETLK)) return errno = ENOSYS, -1;
  return syscall(SYS_fcntl, file, command, argument);
}

int fcntl64(int, int, ...) __attribute__((alias("fcntl")));
