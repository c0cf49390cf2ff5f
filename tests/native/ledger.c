// Preloaded, it lists the blocks that marked threads have allocated and nobody has freed, in the file `ledger`.
// A thread takes a mark by allocating MARK bytes plus 64 times the mark. Each entry is an address, and then the
// size times 256 plus the mark, or 0 once it is freed. The file is shared memory, where no pointer is sought.
#define _GNU_SOURCE
#include <fcntl.h>
#include <stddef.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MARK = 77770000, SLOTS = 1 << 21 };

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
void *__libc_memalign(size_t, size_t), __libc_free(void *);

static size_t (*entries)[2];
static __thread size_t mark __attribute__((tls_model("initial-exec")));

__attribute__((constructor)) static void open_ledger(void) {
    int file = open("ledger", O_RDWR | O_CREAT, 0600);
    if (ftruncate(file, SLOTS * sizeof *entries) != 0) _exit(1);
    entries = mmap(0, SLOTS * sizeof *entries, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
}

// An address keeps its slot for ever.
static void note(void *block, size_t value) {
    size_t address = (size_t)block;
    for (size_t slot = (address >> 5) + (address >> 24) * 2654435761; entries && block; slot += 4099) {
        size_t *entry = entries[slot % SLOTS], found = entry[0];
        if (found == 0 && value == 0) return;
        if (found == 0) found = __sync_val_compare_and_swap(entry, 0, address);
        if (found == 0 || found == address) {
            entry[1] = value;
            return;
        }
    }
}

static void *noted(void *block, size_t size) {
    if (size >= MARK && size < MARK + 64 * 256) mark = (size - MARK) / 64;
    else if (mark) note(block, size << 8 | mark);
    return block;
}

void *malloc(size_t size) { return noted(__libc_malloc(size), size); }
void *calloc(size_t count, size_t size) { return noted(__libc_calloc(count, size), count * size); }

void *realloc(void *old, size_t size) {
    note(old, 0);
    return noted(__libc_realloc(old, size), size);
}

int posix_memalign(void **block, size_t alignment, size_t size) {
    return (*block = noted(__libc_memalign(alignment, size), size)) ? 0 : 12;
}

void free(void *block) {
    note(block, 0);
    __libc_free(block);
}
