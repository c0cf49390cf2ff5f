// The frames from which hooks call Rust. src/arch/aarch64/frames.rs includes this file, and
// src/patch/link.rs supplies the values in braces.
//
// A generated stub jumps here with the stack and x30 as the hooked function would have found them,
// and the hook's `Link` in x17.
//
//   x29 + 16    stack arguments
//   x29 + 8     return address, which is never changed
//   x29 - 8     the link
//   CALL        a `Frame`
//   below       vector state; or the copy of the stack arguments
//
// Nothing is kept below sp, where a signal would overwrite it.

.set .LCALL, -16 - ({frame_size} + 15) / 16 * 16
.set .LENTRY, .LCALL + {entry}
.set .LEXIT, .LCALL + {exit}

// Stores or loads the general registers, in the order of `Registers`.
.macro HOOKSPOT_GENERAL op, at
    \op x0, x1, [x29, \at]
    \op x2, x3, [x29, \at + 16]
    \op x4, x5, [x29, \at + 32]
    \op x6, x7, [x29, \at + 48]
    \op x8, x9, [x29, \at + 64]
    \op x10, x11, [x29, \at + 80]
    \op x12, x13, [x29, \at + 96]
    \op x14, x15, [x29, \at + 112]
    \op x18, x30, [x29, \at + 128]
.endm

// Stores or loads the vector registers, above a word for the floating-point status. A callee keeps
// only the low halves of v8 to v15, and a caller that knows its callee may rely on all of them.
.macro HOOKSPOT_VECTORS op, sve
    .if \sve
    add x9, sp, 16
    .irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15
    \op p\n, [x9, \n, mul vl]
    .endr
    .endif
    .irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31
    .if \sve
    \op z\n, [x9, \n + 2, mul vl]
    .else
    \op q\n, [sp, 16 * \n + 16]
    .endif
    .endr
.endm

// Calls function(link, frame, stack arguments) with the vector state kept. The result is in x0.
.macro HOOKSPOT_CALL function, sve
    .if \sve
    addvl sp, sp, -32
    addvl sp, sp, -2
    sub sp, sp, 16
    .else
    sub sp, sp, 32 * 16 + 16
    .endif
    HOOKSPOT_VECTORS str, \sve
    mrs x9, fpsr
    str x9, [sp]
    ldr x0, [x29, -8]
    sub x1, x29, -.LCALL
    add x2, x29, 16
    bl \function
    ldr x9, [sp]
    msr fpsr, x9
    HOOKSPOT_VECTORS ldr, \sve
    sub sp, x29, -.LCALL
.endm

.macro HOOKSPOT_LEAVE
    mov sp, x29
    ldp x29, x30, [sp], 16
    .cfi_def_cfa sp, 0
    .cfi_restore x29
    .cfi_restore x30
.endm

.macro HOOKSPOT_HANDLER_FRAME name, sve
    .p2align 4
    .globl \name
    .hidden \name
    .type \name, @function
\name:
    .cfi_startproc
    bti c
    stp x29, x30, [sp, -16]!
    .cfi_def_cfa_offset 16
    .cfi_offset x29, -16
    .cfi_offset x30, -8
    mov x29, sp
    .cfi_def_cfa_register x29
    sub sp, x29, -.LCALL
    str x17, [x29, -8]
    HOOKSPOT_GENERAL stp, .LENTRY
    HOOKSPOT_CALL {on_enter}, \sve
    ldr x17, [x29, -8]
    ldr x16, [x17, {next}]
    cbnz x0, 1f

    // No exit is wanted: take the frame down and go on. Through x16, a jump may land where a call may.
    HOOKSPOT_GENERAL ldp, .LENTRY
    .cfi_remember_state
    HOOKSPOT_LEAVE
    br x16
    .cfi_restore_state

1:  ldr x9, [sp, {stack_arguments}]
    add x10, x9, 1
    and x10, x10, -2
    sub sp, sp, x10, lsl 3
    add x10, x29, 16
    cbz x9, 3f
2:  sub x9, x9, 1
    ldr x11, [x10, x9, lsl 3]
    str x11, [sp, x9, lsl 3]
    cbnz x9, 2b
3:  HOOKSPOT_GENERAL ldp, .LENTRY
    blr x16
    HOOKSPOT_GENERAL stp, .LEXIT
    sub sp, x29, -.LCALL
    HOOKSPOT_CALL {on_exit}, \sve
    HOOKSPOT_GENERAL ldp, .LEXIT
    HOOKSPOT_LEAVE
    ret
    .cfi_endproc
    .size \name, . - \name
.endm

.pushsection .text.hookspot_frames, "ax", @progbits
.arch_extension sve
HOOKSPOT_HANDLER_FRAME hookspot_handler_frame, 0
HOOKSPOT_HANDLER_FRAME hookspot_handler_frame_sve, 1
.arch_extension nosve
.popsection
