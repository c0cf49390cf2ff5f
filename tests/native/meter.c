// Preloaded into a JVM, keeps the number of bytes that libhookspot.so has allocated or mapped and
// not given back, in the file `meter` of the working directory.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <malloc.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "in_agent.h"

extern void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), __libc_free(void *);
extern void *__libc_realloc(void *, size_t), *__libc_memalign(size_t, size_t);
extern char *__realpath_chk(const char *, char *, size_t);

static _Atomic long *meter;

__attribute__((constructor)) static void start(void) {
    int file = open("meter", O_RDWR | O_CLOEXEC);
    meter = (void *)syscall(SYS_mmap, 0, sizeof *meter, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
}

static void charge(long bytes, void *caller) {
    if (meter && in_agent(caller)) *meter += bytes;
}
#define CHARGE(bytes) charge(bytes, __builtin_return_address(0))
#define CHARGED(call) ({ void *made = call; CHARGE(malloc_usable_size(made)); made; })

void *malloc(size_t size) { return CHARGED(__libc_malloc(size)); }
void *calloc(size_t count, size_t size) { return CHARGED(__libc_calloc(count, size)); }

int posix_memalign(void **block, size_t alignment, size_t size) {
    return (*block = CHARGED(__libc_memalign(alignment, size))) ? 0 : ENOMEM;
}

void *realloc(void *old, size_t size) {
    CHARGE(-malloc_usable_size(old));
    return CHARGED(__libc_realloc(old, size));
}

void free(void *block) {
    CHARGE(-malloc_usable_size(block));
    __libc_free(block);
}

// The C library allocates this result and the agent frees it. Uncharged, it would hide a leak.
char *realpath(const char *path, char *into) {
    return into ? __realpath_chk(path, into, PATH_MAX) : CHARGED(canonicalize_file_name(path));
}

void *mmap(void *at, size_t length, int access, int flags, int file, off_t offset) {
    void *made = (void *)syscall(SYS_mmap, at, length, access, flags, file, offset);
    if (made != MAP_FAILED) CHARGE(length);
    return made;
}

int munmap(void *at, size_t length) {
    CHARGE(-length);
    return syscall(SYS_munmap, at, length);
}
