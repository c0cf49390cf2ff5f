// The native half of Outside.java.
#include <dlfcn.h>
#include <errno.h>
#include <jni.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include <new>

#define NATIVE(type, name, ...) extern "C" JNIEXPORT type JNICALL Java_Outside_##name(JNIEnv *, jclass, ##__VA_ARGS__)

namespace {

const size_t MAPPING = 1 << 20;
struct Thing { char bytes[1000]; };
struct alignas(128) Aligned { char bytes[1024]; };

// Keeps the compiler from leaving out the allocation, or from making it a jump.
template <class T> T *used(T *block) {
    asm volatile("" : : "r"(block) : "memory");
    return block;
}

char *map(size_t size, int access = PROT_READ | PROT_WRITE) {
    return (char *) mmap(0, size, access, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

// In the order of Outside.Way.
enum Way { MALLOC, CALLOC, REALLOC, MEMALIGN, STRDUP, NEW, NEW_ARRAY, NEW_ALIGNED };

__attribute__((noinline, noclone)) void *allocate(int way) {
    static char text[1000];
    void *block = 0;
    switch (way) {
    case MALLOC: return used(malloc(1000));
    case CALLOC: return used(calloc(10, 100));
    case REALLOC: return used(realloc(used(realloc(used(malloc(3000)), 6000)), 1000));
    case MEMALIGN: return posix_memalign(&block, 64, 1000) ? 0 : used(block);
    case STRDUP: return used(strdup((char *) used(memset(text, 'x', 999))));
    case NEW: return used(new Thing);
    case NEW_ARRAY: return used(new (std::nothrow) char[1000]);
    default: return used(new Aligned);
    }
}

void release(int way, void *block) {
    switch (way) {
    case NEW: return delete (Thing *) block;
    case NEW_ARRAY: return delete[] (char *) block;
    case NEW_ALIGNED: return delete (Aligned *) block;
    default: return free(block);
    }
}

void on_thread(void *(*work)(void *), void *argument) {
    pthread_t thread;
    pthread_create(&thread, 0, work, argument);
    pthread_join(thread, 0);
}

void *leak_alone(void *count) {
    for (long at = 0; at < (long) count; at++) allocate(MALLOC);
    return 0;
}

void churn(void *) {
    for (int way = MALLOC; way <= NEW_ALIGNED; way++) release(way, allocate(way));
}

void *end_with_churn(void *key) {
    pthread_setspecific(*(pthread_key_t *) key, key);
    return 0;
}

void map_in_handler(int) { munmap(map(MAPPING), MAPPING); }

// Gives how far below this frame an allocation writes.
__attribute__((noinline)) void *measure_stack(void *depth) {
    const long ROOM = 32768;
    free(used(malloc(MAPPING / 16)));
    volatile char *top = (char *) __builtin_frame_address(0);
    for (long at = 512; at < ROOM; at++) top[-at] = 0x5a;
    void *block = used(malloc(MAPPING / 16));
    for (long at = 512; at < ROOM; at++) {
        if (top[-at] != 0x5a) *(long *) depth = at;
    }
    free(block);
    return 0;
}

}

NATIVE(void, leak, jint way, jint count) {
    for (int at = 0; at < count; at++) allocate(way);
}

NATIVE(void, leakOnThread, jint count) { on_thread(leak_alone, (void *) (long) count); }

// It holds them all at once, so that it is not only the reuse of an address that ends their samples.
NATIVE(void, borrow, jint way, jint count) {
    void **blocks = (void **) malloc(count * sizeof(void *));
    for (int at = 0; at < count; at++) blocks[at] = allocate(way);
    for (int at = 0; at < count; at++) release(way, blocks[at]);
    free(blocks);
}

NATIVE(void, freeUnseen, jint count) {
    auto unhooked = (void (*)(void *)) dlsym(RTLD_DEFAULT, "free");
    for (int at = 0; at < count; at++) unhooked(allocate(MALLOC));
}

extern "C" JNIEXPORT void JNICALL Java_Outside_chars(JNIEnv *env, jclass, jstring text) {
    used(env->GetStringUTFChars(text, 0));
}

// Each of the three ways leaves 1 MiB resident.
NATIVE(void, map) {
    char *cut = (char *) memset(map(4 * MAPPING), 1, 4 * MAPPING);
    munmap(cut, MAPPING);
    munmap(cut + 3 * MAPPING / 2, MAPPING);
    munmap(cut + 3 * MAPPING, MAPPING);
    memset(mremap(map(MAPPING / 2), MAPPING / 2, MAPPING, MREMAP_MAYMOVE), 1, MAPPING);
    char *reserved = map(256 * MAPPING, PROT_NONE);
    mprotect(reserved, MAPPING, PROT_READ | PROT_WRITE);
    memset(reserved, 1, MAPPING);
    munmap(memset(map(MAPPING), 1, MAPPING), MAPPING);
}

// Gives the number of the first thing that goes wrong, or 0.
NATIVE(jint, hazards) {
    errno = EDOM;
    void *block = used(malloc(5000));
    if (errno != EDOM) return 1;
    free(block);
    volatile size_t too_much = (size_t) 1 << 60;
    if (used(malloc(too_much)) || errno != ENOMEM) return 2;
    try {
        used(new char[too_much]);
        return 3;
    } catch (std::bad_alloc &) {
    }
    static pthread_key_t key;
    static int has_key = pthread_key_create(&key, churn);
    on_thread(end_with_churn, &key);

    int status = -1;
    pid_t child = fork();
    if (child == 0) {
        for (int at = 0; at < 20; at++) churn(0);
        _exit(0);
    }
    if (waitpid(child, &status, 0) != child || status != 0) return 4;

    // The signals come while this thread is in a hook.
    struct sigaction action = {};
    action.sa_handler = map_in_handler;
    action.sa_flags = SA_RESTART;
    sigaction(SIGURG, &action, 0);
    sigevent event = {};
    event.sigev_notify = SIGEV_THREAD_ID;
    event.sigev_signo = SIGURG;
    event._sigev_un._tid = gettid();
    timer_t timer;
    itimerspec often = {{0, 300000}, {0, 1000}};
    if (timer_create(CLOCK_MONOTONIC, &event, &timer) || timer_settime(timer, 0, &often, 0)) return 5;
    for (int at = 0; at < 50; at++) churn(0);
    timer_delete(timer);
    return has_key;
}

NATIVE(jlong, stackUse) {
    long depth = 0;
    on_thread(measure_stack, &depth);
    return depth;
}

// Loads, uses and unloads a library. Gives whether it is gone then.
NATIVE(jboolean, reload, jint round) {
    const char *path = round % 2 ? "./libimporter.so" : "./liblazy.so";
    void *library = dlopen(path, RTLD_LAZY);
    auto take = (void *(*)(size_t)) dlsym(library, "take");
    auto give = (void (*)(void *)) dlsym(library, "give");
    for (int at = 0; at < 20; at++) give(take(50000));
    dlclose(library);
    return !dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
}

// The nanoseconds for one malloc and free.
NATIVE(jdouble, time, jint count, jint size) {
    timespec start, end;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
    for (int at = 0; at < count; at++) free(used(malloc(size)));
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &end);
    return ((end.tv_sec - start.tv_sec) * 1e9 + (end.tv_nsec - start.tv_nsec)) / count;
}
