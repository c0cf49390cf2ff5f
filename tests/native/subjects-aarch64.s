// One function for each kind of prologue. Each takes (a, b). With GUARDED, each has a landing pad.
.arch armv8.5-a+sve

.macro bare name, skip=0
    .p2align 4
    .fill \skip, 1, 0
    .type \name, @function
\name:
.endm
.macro begin name, skip=0
    bare \name, \skip
    .ifdef GUARDED
    bti c
    .endif
.endm
.macro end name
    .size \name, . - \name
.endm
.macro framed_sum
    stp x29, x30, [sp, -16]!
    mov x29, sp
    add x0, x0, x1
    ldp x29, x30, [sp], 16
    ret
.endm

.data
.p2align 3
forty: .quad 40
.type framed_slot, @object
framed_slot: .quad framed
end framed_slot
.type nothing_slot, @object
nothing_slot: .quad nothing
end nothing_slot

.text
    .p2align 4
near: .quad -40, 7

begin framed
    framed_sum
end framed

bare with_pad
    bti c
    framed_sum
end with_pad

.macro signed key
bare signed_\key
    paci\key\()sp
    stp x29, x30, [sp, -16]!
    bl framed
    ldp x29, x30, [sp], 16
    auti\key\()sp
    ret
end signed_\key
.endm
signed a
signed b

// Its landing pad ends a page of any size.
    .p2align 16
bare across_pages, 65532
    bti c
    framed_sum
end across_pages

begin relative_load
    adrp x2, forty
    ldr x2, [x2, :lo12:forty]
    add x0, x0, x2
    ret
end relative_load

begin own_address
    adr x0, own_address
    ret
end own_address

.macro literal name, op, register, then:vararg
begin \name
    \op \register, near
    \then
    ret
end \name
.endm
literal literal_w, ldr, w0
literal literal_x, ldr, x16, mov x0, x16
literal literal_signed, ldrsw, x0
literal literal_s, ldr, s1, fmov x0, d1
literal literal_d, ldr, d1, fmov x0, d1
literal literal_q, ldr, q1, mov x0, v1.d[1]
literal literal_prefetch, prfm, pldl1keep

.macro choice name, test:vararg
begin \name
    \test 1f
    mov x0, 1
    ret
1:  mov x0, 2
    ret
end \name
.endm
choice if_zero, cbz x0,
choice if_not_zero, cbnz w0,
choice if_bit, tbnz w1, 0,
choice if_no_high_bit, tbz x0, 40,
choice always, b.al

begin tail_jump
    b with_pad
end tail_jump

begin only_adds
    add x0, x0, x1
    ret
end only_adds

begin only_return
    ret
end only_return

bare too_short
    bti c
end too_short

begin early_call
    bl framed
    brk 0
end early_call

begin early_indirect_call
    blr x0
    brk 0
end early_indirect_call

bare loop_into_prologue
    bti c
1:  add x1, x1, 2
    subs x0, x0, 1
    b.gt 1b
    ret
end loop_into_prologue

begin loop_to_entry
    sub x0, x0, 1
    cbnz x0, loop_to_entry
    ret
end loop_to_entry

begin with_syscall
    svc 0
    ret
end with_syscall

begin undecodable
    udf 0
end undecodable

begin nothing
    nop
    ret
end nothing

// Loads every caller-saved register but x16 and x17 from a, calls through nothing_slot, and stores
// them at b. General registers come first, then the floating-point status, and from 256 the vectors.
.macro each_register op, kind, base
    add x16, \base, 256
    .irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31
    .ifc \kind, z
    \op z\n, [x16, \n + 2, mul vl]
    .if \n < 16
    \op p\n, [x16, \n, mul vl]
    .endif
    .else
    \op q\n, [x16, 16 * \n]
    .endif
    .endr
    .irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,18
    \op x\n, [\base, 8 * \n]
    .endr
.endm
// Both functions keep the low halves of v8 to v15, as any must.
.macro callee_saved op
    \op d8, d9, [sp, 32]
    \op d10, d11, [sp, 48]
    \op d12, d13, [sp, 64]
    \op d14, d15, [sp, 80]
.endm
.macro round_trip kind
begin round_trip_\kind
    stp x19, x30, [sp, -96]!
    callee_saved stp
    mov x19, x1
    mov x17, x0
    ldr x16, [x17, 160]
    msr fpsr, x16
    each_register ldr, \kind, x17
    adrp x16, nothing_slot
    ldr x16, [x16, :lo12:nothing_slot]
    blr x16
    each_register str, \kind, x19
    mrs x16, fpsr
    str x16, [x19, 160]
    callee_saved ldp
    ldp x19, x30, [sp], 96
    ret
end round_trip_\kind
begin clobber_\kind
    sub sp, sp, 96
    callee_saved stp
    mov x17, x0
    each_register ldr, \kind, x17
    msr fpsr, x0
    callee_saved ldp
    add sp, sp, 96
    ret
end clobber_\kind
.endm
round_trip q
round_trip z

.section .note.GNU-stack, "", @progbits
