// Preloaded, it refuses process_vm_readv as some containers do.
#include <errno.h>

extern "C" long process_vm_readv() {
    errno = EPERM;
    return -1;
}
