// A library to preload, which has memory and a thread that the JVM knows nothing of.
//
// It maps 48 MiB, writes 24 MiB of that and only reads the rest. Its thread uses 4 MiB of its stack. Given a file
// in STALLS, that thread then keeps mapping and allocating, and logs the microseconds of each round that had to wait.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

enum { MIB = 1 << 20 };

static char *map(size_t bytes) {
    return (char *)mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static long micros(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static long waits(void) {
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw;
}

static void *run(void *unused) {
    volatile char deep[4 * MIB];
    for (size_t at = 0; at < sizeof deep; at += 1024) deep[at] = 1;
    FILE *log = getenv("STALLS") ? fopen(getenv("STALLS"), "a") : NULL;
    for (; log; usleep(500)) {
        long before = waits(), start = micros();
        volatile char *page = map(MIB);
        *page = 1;
        munmap((void *)page, MIB);
        void *volatile block = malloc(2000);
        free(block);
        if (waits() != before) {
            fprintf(log, "%ld\n", micros() - start);
            fflush(log);
        }
    }
    for (;;) pause();
    return unused;
}

__attribute__((constructor)) static void start(void) {
    volatile char *own = map(48 * MIB);
    madvise((void *)own, 48 * MIB, MADV_NOHUGEPAGE);
    memset((void *)own, 7, 24 * MIB);
    for (size_t at = 24 * MIB; at < 48 * MIB; at += 4096) (void)own[at];
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 8 * MIB);
    pthread_t thread;
    pthread_create(&thread, &attributes, run, NULL);
}
