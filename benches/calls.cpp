// The function that benches/calls.rs and benches/calls_frida.py hook, and the loop that calls it.
#include <ctime>

// A prologue like those of HotSpot, which keeps frame pointers, and long enough for any hooker.
asm(R"(
    .text
    .p2align 6
    .globl subject
    .type subject, @function
subject:
    push %rbp
    mov %rsp, %rbp
    lea 0x1000(%rdi), %rax
    sub $0xfff, %rax
    pop %rbp
    ret
    .size subject, . - subject
)");
extern "C" long subject(long);
static long (*volatile slot)(long) = subject;

static double thread_nanoseconds() {
    timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1e9 + now.tv_nsec;
}

// Nanoseconds of this thread's CPU time for one indirect call.
extern "C" double time_calls(long calls) {
    double start = thread_nanoseconds();
    for (long done = 0; done < calls;) done = slot(done);
    return (thread_nanoseconds() - start) / calls;
}
