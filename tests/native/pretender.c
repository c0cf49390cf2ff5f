// Looks like a JVM that is ready to be attached to, with argv[1] as its library, and tells of a SIGQUIT.
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

static void on_quit(int signal) { write(1, "signalled\n", 10); }

int main(int count, char **argv) {
    char byte;
    if (mmap(0, 1, PROT_READ, MAP_PRIVATE, open(argv[1], O_RDONLY), 0) == MAP_FAILED) return 1;
    prctl(PR_SET_NAME, "Signal Dispatch");
    signal(SIGQUIT, on_quit);
    write(1, "ready\n", 6);
    while (read(0, &byte, 1) > 0) {}
}
