# One function for each kind of prologue. Each takes (a, b).
.intel_syntax noprefix

.macro begin name, misalign=0
    .p2align 4
    .fill \misalign, 1, 0xcc
    .type \name, @function
\name:
.endm
.macro end name
    .size \name, . - \name
.endm
.macro framed_sum
    push rbp
    mov rbp, rsp
    lea rax, [rdi + rsi]
    pop rbp
    ret
.endm

.data
forty: .quad 40
.globl framed_slot
.hidden framed_slot
.type framed_slot, @object
framed_slot: .quad framed
end framed_slot
.type nothing_slot, @object
nothing_slot: .quad nothing
end nothing_slot

.text
begin framed
    framed_sum
end framed

begin misaligned, 6
    framed_sum
end misaligned

    .p2align 12
begin across_pages, 4094
    framed_sum
end across_pages

begin with_pad
    endbr64
    framed_sum
end with_pad

begin relative_load
    mov rax, [rip + forty]
    add rax, rdi
    ret
end relative_load

begin rip_compare
    cmp qword ptr [rip + forty], 40
    sete al
    movzx eax, al
    ret
end rip_compare

begin own_address
    lea rax, [rip + own_address]
    ret
end own_address

begin short_branch
    test edi, edi
    jz 1f
    mov eax, 1
    ret
1:  mov eax, 2
    ret
end short_branch

begin near_branch
    test edi, edi
    {disp32} jz 1f
    mov eax, 1
    ret
1:  mov eax, 2
    ret
end near_branch

begin short_jump
    mov rax, rdi
    jmp 1f
    ud2
1:  ret
end short_jump

begin tail_jump
    {disp32} jmp with_pad
end tail_jump

begin exactly_five
    lea rax, [rdi + rsi]
    ret
end exactly_five

begin too_short
    xor eax, eax
    ret
end too_short

begin early_call
    push rax
    call exactly_five
    pop rcx
    ret
end early_call

begin early_indirect_call
    push rax
    call [rip + framed_slot]
    pop rcx
    ret
end early_indirect_call

begin loop_into_prologue
    xor eax, eax
1:  add rax, rsi
    dec rdi
    jg 1b
    ret
end loop_into_prologue

begin loop_to_entry
1:  add rsi, 2
    dec rdi
    jg 1b
    mov rax, rsi
    ret
end loop_to_entry

begin with_jrcxz
    mov ecx, edi
    jrcxz 1f
    inc rcx
1:  mov rax, rcx
    ret
end with_jrcxz

begin with_syscall
    push 39
    pop rax
    syscall
    ret
end with_syscall

begin undecodable
    push rbp
    .byte 0x06, 0x06, 0x06, 0x06, 0x06
end undecodable

# A busy thread is nearly always between two instructions of this prologue.
begin slow_prologue
    pause
    pause
    push rbp
    lea rax, [rdi + rsi]
    pop rbp
    ret
end slow_prologue

# No loop of two bytes can be put at the start of this one.
begin one_byte_first
    cld
    framed_sum
end one_byte_first

begin many_pushes
    push rbp
    nop
    push rbx
    mov rax, rdi
    add rax, rsi
    pop rbx
    pop rbp
    ret
end many_pushes

# Faults at offset 3 if a is not readable.
begin early_load
    push rbp
    xor eax, eax
    mov rax, [rdi]
    pop rbp
    ret
end early_load

begin nothing
    .byte 0x0f, 0x1f, 0x44, 0, 0
    ret
end nothing

# Loads every caller-saved register from a, calls through nothing_slot, and stores them at b.
# With a third argument that is not zero, it clears the upper halves before the call.
# Vectors come first, 64 bytes apart; general registers are at 2048, and masks at 2176.
.macro each_general move, base
    .set at, 2048
    .irp r, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11
    \move mov, \r, \base
    .set at, at + 8
    .endr
.endm
.macro load op, r, base
    \op \r, [\base + at]
.endm
.macro store op, r, base
    \op [\base + at], \r
.endm
.macro each_vector move, base, op, kind
    .irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15
    .set at, 64 * \n
    \move \op, \kind\n, \base
    .endr
    .ifc \kind, zmm
    .irp n, 16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31
    .set at, 64 * \n
    \move \op, \kind\n, \base
    .endr
    .irp n, 0,1,2,3,4,5,6,7
    .set at, 2176 + 8 * \n
    \move kmovw, k\n, \base
    .endr
    .endif
.endm
.macro round_trip kind, op
begin round_trip_\kind
    push rbx
    push r12
    push rax
    mov rbx, rdi
    mov r12, rsi
    each_vector load, rbx, \op, \kind
    .ifnc \kind, xmm
    test edx, edx
    jz 1f
    vzeroupper
1:
    .endif
    each_general load, rbx
    call [rip + nothing_slot]
    each_general store, r12
    each_vector store, r12, \op, \kind
    pop rax
    pop r12
    pop rbx
    ret
end round_trip_\kind
begin clobber_\kind
    each_vector load, rdi, \op, \kind
    mov r11, rdi
    each_general load, r11
    ret
end clobber_\kind
.endm
round_trip xmm, movups
round_trip ymm, vmovups
round_trip zmm, vmovups

.section .note.GNU-stack, "", @progbits
