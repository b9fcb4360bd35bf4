// Waits in the forms of poll and read that _FORTIFY_SOURCE chooses.
#include <poll.h>
#include <sys/timerfd.h>
#include <unistd.h>

void wait_twice(int one) {
  struct pollfd none[2] = {{-1}, {-1}};
  char bytes[16];
  const int timer = timerfd_create(CLOCK_MONOTONIC, 0);
  poll(none, one, 20);
  timerfd_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 20000000}, 0);
  if (read(timer, bytes, 8 * one) != 8) _exit(1);
}
