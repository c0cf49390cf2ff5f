// Reaches malloc and free through each kind of slot. With OWN_MALLOC it has an allocator of its own,
// and with OWN_FREE only a free, which counts its calls.
#include <stdlib.h>

extern "C" {

#ifdef OWN_MALLOC
static char arena[4096];
void *malloc(size_t) noexcept { return arena; }
void free(void *block) noexcept {
    if (block != arena) abort();
}
#endif

#ifdef OWN_FREE
static volatile size_t calls;
void free(void *) noexcept { calls = calls + 1; }
size_t frees(size_t) { return calls; }
#endif

void *(*volatile in_data)(size_t) = malloc;

void *take(size_t size) { return malloc(size); }
void *take_by_data(size_t size) { return in_data(size); }
void give(void *block) { free(block); }

}
