# How a thread gets its slot of barrier counts (Intel syntax). src/probes/barriers/counters.rs
# includes this file, supplies the values in braces, and states the protocol.
#
# These run in the middle of Java code, so they leave the vector registers alone.

.macro BARRIERS_BEGIN name
    .p2align 5
    .globl \name
    .hidden \name
    .type \name, @function
\name:
    .cfi_startproc
.endm

.macro BARRIERS_END name
    ret
    .cfi_endproc
    .size \name, . - \name
.endm

.pushsection .text.hookspot_barriers, "ax", @progbits

# Claims the first free slot for this thread, and returns it or null. It changes rcx and rdx too.
BARRIERS_BEGIN hookspot_barrier_claim
    lea rdx, [rip + {counters}]
    xor ecx, ecx
    cmp qword ptr [rdx + {free}], 0
    jle 4f
2:  mov al, {taken}
    cmp [rdx + rcx + {states}], al
    je 3f
    xchg [rdx + rcx + {states}], al
    cmp al, {taken}
    jne 5f
3:  inc ecx
    cmp ecx, {slot_count}
    jne 2b
4:  xor eax, eax
    ret
5:  lock dec qword ptr [rdx + {free}]
    imul rax, rcx, {slot_size}
    add rax, [rdx + {slots}]
    mov rcx, rax
    shr rcx, 3
    neg rcx
    movsxd rdx, dword ptr [rdx + {word}]
    mov fs:[rdx], rcx
    # As pthread_setspecific would, so that the key's destructor runs.
    mov qword ptr fs:[rdx - 8], {first_use}
BARRIERS_END hookspot_barrier_claim

# The word above the return address is the number of a bin. It becomes the address, over 8, that the
# site must add to. This changes no register but the flags.
BARRIERS_BEGIN hookspot_barrier_first_store
    .irp register, rax, rcx, rdx
    push \register
    .cfi_adjust_cfa_offset 8
    .endr
    call hookspot_barrier_claim
    mov rcx, [rsp + 32]
    test rax, rax
    lea rax, [rax + rcx * 8]
    jnz 2f
    lea rax, [rip + {counters}]
    lock inc qword ptr [rax + rcx * 8 + {shared}]
    add rax, {sink}
2:  shr rax, 3
    mov [rsp + 32], rax
    .irp register, rdx, rcx, rax
    pop \register
    .cfi_adjust_cfa_offset -8
    .endr
BARRIERS_END hookspot_barrier_first_store

# Counts the word above the return address as elements. This changes no register but the flags.
BARRIERS_BEGIN hookspot_barrier_bulk_store
    .irp register, rax, rcx, rdx
    push \register
    .cfi_adjust_cfa_offset 8
    .endr
    movsxd rax, dword ptr [rip + {counters} + {word}]
    mov rax, fs:[rax]
    imul rax, rax, -8
    test rax, rax
    jnz 2f
    call hookspot_barrier_claim
2:  mov rcx, [rsp + 32]
    test rax, rax
    jz 3f
    add [rax + {elements}], rcx
    jmp 4f
3:  lock add [rip + {counters} + {shared} + {elements}], rcx
4:  .irp register, rdx, rcx, rax
    pop \register
    .cfi_adjust_cfa_offset -8
    .endr
BARRIERS_END hookspot_barrier_bulk_store

.popsection
