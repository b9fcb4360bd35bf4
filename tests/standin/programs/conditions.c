// Hands a turn back and forth through a condition variable.
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>
#include <time.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static long turn;

static void* play(void* side) {
  const struct timespec far = {time(NULL) + 100};
  pthread_mutex_lock(&lock);
  for (int round = 0; round < 100; round++) {
    while (turn % 2 != (long)side) side ? pthread_cond_wait(&changed, &lock) : pthread_cond_timedwait(&changed, &lock, &far);
    turn++, pthread_cond_signal(&changed);
  }
  return pthread_mutex_unlock(&lock), NULL;
}

// This runs before the C library has started, as AddressSanitizer's set-up does.
static void early(void) { usleep(0); }
__attribute__((used, section(".preinit_array"))) static void (*const first)(void) = early;

int main(void) {
  pthread_t other;
  pthread_create(&other, NULL, play, (void*)1), play(NULL), pthread_join(other, NULL);
  puts("result ok");
}
