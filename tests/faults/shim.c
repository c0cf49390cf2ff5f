// Preloaded into a JVM, makes calls of the C library fail, hang or kill, but only for callers in
// libhookspot.so. The test steers it through the mapped file that FAULT_PLAN names: see plan.rs.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "../native/in_agent.h"

enum { MALLOC = 1, MMAP = 2, CLOCK = 4, WRITE = 8, RENAME = 16 };
enum { FRAME_TAG = 12, OCCUPANCY = 21, PROCESS = 64 };
enum { FAIL = 1, HANG = 2, KILL = 3 };

static struct {
    _Atomic long calls, effect, in_hooks_only, error, first, last, seen, struck;
} *plan;

extern void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t);
extern void *__libc_realloc(void *, size_t), *__libc_memalign(size_t, size_t);

__attribute__((constructor)) static void start(void) {
    int file = open(getenv("FAULT_PLAN"), O_RDWR | O_CLOEXEC);
    plan = (void *)syscall(SYS_mmap, 0, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
}

static int on_agents_thread(void) {
    char name[16] = "";
    prctl(PR_GET_NAME, name);
    return strncmp(name, "hookspot", 8) == 0;
}

// What is to happen to this call. A hang is over when this returns.
static int fate(int call, void *caller) {
    if (!plan || !(plan->calls & call)) return 0;
    if (!in_agent(caller)) return 0;
    if (plan->in_hooks_only && on_agents_thread()) return 0;
    long number = ++plan->seen, effect = plan->effect;
    if (number < plan->first || number > plan->last) return 0;
    plan->struck++;
    while (effect == HANG && plan->calls & call) usleep(1000);
    if (effect == FAIL) errno = plan->error;
    return effect == HANG ? 0 : effect;
}
#define FATE(call) fate(call, __builtin_return_address(0))

void *malloc(size_t size) { return FATE(MALLOC) ? 0 : __libc_malloc(size); }
void *calloc(size_t count, size_t size) { return FATE(MALLOC) ? 0 : __libc_calloc(count, size); }
void *realloc(void *old, size_t size) { return FATE(MALLOC) ? 0 : __libc_realloc(old, size); }

int posix_memalign(void **block, size_t alignment, size_t size) {
    return !FATE(MALLOC) && (*block = __libc_memalign(alignment, size)) ? 0 : ENOMEM;
}

void *mmap(void *at, size_t length, int access, int flags, int file, off_t offset) {
    if (FATE(MMAP)) return MAP_FAILED;
    return (void *)syscall(SYS_mmap, at, length, access, flags, file, offset);
}

// Rust's standard library panics if this fails.
int clock_gettime(clockid_t clock, struct timespec *time) {
    if (clock != CLOCK_THREAD_CPUTIME_ID && FATE(CLOCK)) return -1;
    return syscall(SYS_clock_gettime, clock, time);
}

ssize_t pwrite64(int file, const void *bytes, size_t length, off64_t offset) {
    // Readings come unasked, so a fault that picks one write does not count them.
    int tag = length > FRAME_TAG ? ((const char *)bytes)[FRAME_TAG] : 0;
    int is_reading = tag == PROCESS || tag == OCCUPANCY;
    int effect = is_reading && plan && plan->first == plan->last ? 0 : FATE(WRITE);
    if (effect == FAIL) return -1;
    ssize_t written = syscall(SYS_pwrite64, file, bytes, effect ? length / 2 : length, offset);
    if (effect == KILL) raise(SIGKILL);
    return written;
}

int rename(const char *from, const char *to) {
    int effect = FATE(RENAME);
    if (effect == KILL) raise(SIGKILL);
    return effect ? -1 : syscall(SYS_rename, from, to);
}
