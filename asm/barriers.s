# How a thread finds its slot of barrier counts (Intel syntax). src/probes/barriers/counters.rs
# includes this file, supplies the values in braces, and states the protocol.
#
# These run in the middle of Java code, so they change only rax, rcx, rdx and the flags.

.macro BARRIERS_BEGIN name
    .p2align 5
    .globl \name
    .hidden \name
    .type \name, @function
\name:
    .cfi_startproc
    # This thread's pointer goes to rcx, and the first slot of its window to rdx.
    mov rcx, qword ptr fs:[0]
    imul edx, ecx, {multiplier}
    shr edx, 32 - {slot_bits}
    shl edx, 6
    lea rax, [rip + {table} + {slots}]
    add rdx, rax
.endm

.macro BARRIERS_END name
    ret
    .cfi_endproc
    .size \name, . - \name
.endm

.pushsection .text.hookspot_barriers, "ax", @progbits

# Returns a slot that this thread owns, claiming one if need be, or null if its window is full.
BARRIERS_BEGIN hookspot_barrier_slot
    push rsi
    .cfi_adjust_cfa_offset 8
    lea rsi, [rdx + {window} * 64]
2:  mov rax, [rdx]
    cmp rax, rcx
    je 4f
    test rax, rax
    jnz 3f
    lock cmpxchg [rdx], rcx
    je 4f
3:  add rdx, 64
    cmp rdx, rsi
    jne 2b
    xor edx, edx
4:  mov rax, rdx
    pop rsi
    .cfi_adjust_cfa_offset -8
BARRIERS_END hookspot_barrier_slot

# Gives up every slot that this thread owns.
BARRIERS_BEGIN hookspot_barrier_release
    lea rax, [rdx + {window} * 64]
2:  cmp [rdx], rcx
    jne 3f
    mov qword ptr [rdx], 0
3:  add rdx, 64
    cmp rdx, rax
    jne 2b
BARRIERS_END hookspot_barrier_release

.popsection
