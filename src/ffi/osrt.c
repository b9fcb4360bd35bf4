// Preloaded for `--trace osrt`: times the calls in which threads wait for the operating system. It is C
// because it must be loaded before the program starts, and must itself call nothing that it replaces.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/syscall.h>

// Shorter calls did not wait, and would swamp the rest.
#define SHORTEST_NS 10000
#define CAPACITY 65536

struct call { const char* name; uint64_t thread, start, end; };
struct moment { long seconds, nanoseconds; };
int clock_gettime(int, struct moment*);
long syscall(long, ...);

// A ring. An entry is whole once its `end` is set.
static struct call calls[CAPACITY];
static _Atomic uint64_t written, taken, lost;
static __thread __attribute__((tls_model("initial-exec"))) int hidden;

// Before glibc 2.31 the clock crashes until the C library has started, and sanitizers make calls before that.
// Unless this is volatile, Clang runs the constructor as it compiles.
static volatile int has_started;
__attribute__((constructor)) static void begin(void) { has_started = 1; }

static uint64_t now(void) {
  struct moment time;
  clock_gettime(0, &time);
  return time.seconds * 1000000000ull + time.nanoseconds;
}

static void note(const char* name, uint64_t start) {
  const uint64_t end = now();
  if (hidden || end < start + SHORTEST_NS) return;
  uint64_t place = written;
  do {
    if (place - taken >= CAPACITY) return (void)lost++;
  } while (!atomic_compare_exchange_weak(&written, &place, place + 1));
  struct call* call = &calls[place % CAPACITY];
  call->name = name, call->thread = syscall(SYS_gettid), call->start = start;
  __atomic_store_n(&call->end, end, __ATOMIC_RELEASE);
}

void gpucount_hide_thread(void) { hidden = 1; }

size_t gpucount_take_os_calls(struct call* out, size_t most, uint64_t* missed) {
  size_t count = 0;
  for (struct call* call; count < most && __atomic_load_n(&(call = &calls[taken % CAPACITY])->end, __ATOMIC_ACQUIRE); taken++)
    out[count++] = *call, call->end = 0;
  *missed = atomic_exchange(&lost, 0);
  return count;
}

// Before glibc 2.36, dlsym gives these two in their version of 2001, which has another pthread_cond_t.
static void* next(const char* name) {
  const int has_versions = !strcmp(name, "pthread_cond_wait") || !strcmp(name, "pthread_cond_timedwait");
  void* current = has_versions ? dlvsym(RTLD_NEXT, name, "GLIBC_2.3.2") : NULL;
  return current ? current : dlsym(RTLD_NEXT, name);
}

// Each of these takes at most six integers or pointers, which are passed on in their registers.
#define TIMED_AS(name, shown)                                                    \
  long name(long a, long b, long c, long d, long e, long f) {                    \
    static long (*real)(long, long, long, long, long, long);                     \
    if (!real) real = next(#name);                                               \
    if (!has_started) return real(a, b, c, d, e, f);                             \
    const uint64_t start = now();                                                \
    const long result = real(a, b, c, d, e, f);                                  \
    const int error = errno;                                                     \
    note(#shown, start);                                                         \
    errno = error;                                                               \
    return result;                                                               \
  }
#define TIMED(name) TIMED_AS(name, name)

TIMED(poll) TIMED(ppoll) TIMED(select) TIMED(pselect) TIMED(epoll_wait) TIMED(epoll_pwait) TIMED(ioctl)
TIMED(read) TIMED(pread) TIMED(pread64) TIMED(readv) TIMED(fread) TIMED(write) TIMED(pwrite) TIMED(pwrite64)
TIMED(writev) TIMED(fwrite) TIMED(open) TIMED(open64) TIMED(openat) TIMED(fopen) TIMED(fsync) TIMED(flock)
TIMED(recv) TIMED(recvfrom) TIMED(recvmsg) TIMED(send) TIMED(sendmsg) TIMED(accept) TIMED(accept4) TIMED(connect)
TIMED(mmap) TIMED(mmap64) TIMED(munmap) TIMED(waitpid)
TIMED(sleep) TIMED(usleep) TIMED(nanosleep) TIMED(clock_nanosleep)
TIMED(pthread_mutex_lock) TIMED(pthread_rwlock_rdlock) TIMED(pthread_rwlock_wrlock) TIMED(pthread_join)
TIMED(pthread_cond_wait) TIMED(pthread_cond_timedwait) TIMED(pthread_cond_clockwait) TIMED(pthread_barrier_wait)
TIMED(sem_wait) TIMED(sem_timedwait) TIMED(sem_clockwait)

// What _FORTIFY_SOURCE turns some of those calls into.
#define CHECKED(name) TIMED_AS(__##name##_chk, name)
CHECKED(poll) CHECKED(ppoll) CHECKED(read) CHECKED(pread) CHECKED(pread64) CHECKED(fread) CHECKED(recv) CHECKED(recvfrom)
TIMED_AS(__open_2, open) TIMED_AS(__open64_2, open64) TIMED_AS(__openat_2, openat)
