# The frames from which hooks call Rust (Intel syntax). src/arch/x86_64/frames.rs includes this
# file, and with src/patch/link.rs supplies the values in braces.
#
# A generated stub jumps here with the stack as the hooked function would have found it, the hook's
# `Link` in r11, and the caller's r11 at [rsp - 16].
#
#   rbp + 16    stack arguments
#   rbp + 8     return address, which is never changed
#   rbp - 8     the caller's r11
#   rbp - 16    where the call goes next
#   rbp - 24    the link
#   CALL        a `Frame`
#   below       vector state, aligned to 64 bytes; or the copy of the stack arguments

.set .LCALL, -24 - {frame_size}
.set .LENTRY, .LCALL + {entry}
.set .LEXIT, .LCALL + {exit}

.macro HOOKSPOT_BEGIN name
    .p2align 5
    .globl \name
    .hidden \name
    .type \name, @function
\name:
    .cfi_startproc
.endm

.macro HOOKSPOT_END name
    .cfi_endproc
    .size \name, . - \name
.endm

# Every caller-saved general register but r11, in the order of `Registers`.
.macro HOOKSPOT_SAVE at
    mov [rbp + \at], rdi
    mov [rbp + \at + 8], rsi
    mov [rbp + \at + 16], rdx
    mov [rbp + \at + 24], rcx
    mov [rbp + \at + 32], r8
    mov [rbp + \at + 40], r9
    mov [rbp + \at + 48], rax
    mov [rbp + \at + 56], r10
.endm

.macro HOOKSPOT_RESTORE at
    mov rdi, [rbp + \at]
    mov rsi, [rbp + \at + 8]
    mov rdx, [rbp + \at + 16]
    mov rcx, [rbp + \at + 24]
    mov r8, [rbp + \at + 32]
    mov r9, [rbp + \at + 40]
    mov rax, [rbp + \at + 48]
    mov r10, [rbp + \at + 56]
    mov r11, [rbp - 8]
.endm

.macro HOOKSPOT_INVOKE function
    mov rdi, [rbp - 24]
    lea rsi, [rbp + .LCALL]
    lea rdx, [rbp + 16]
    call \function
    mov rcx, rax
.endm

.macro HOOKSPOT_STORE op, register, offset
    \op [rsp + \offset], \register
.endm

.macro HOOKSPOT_LOAD op, register, offset
    \op \register, [rsp + \offset]
.endm

# Stores or loads xmm0 to xmm15, and if `wide` the masks and zmm16 to zmm31.
.macro HOOKSPOT_VECTORS move, wide
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    \move vmovaps, xmm\n, 16*\n
    .endr
    .if \wide
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7
    \move kmovq, k\n, 256+8*\n
    .endr
    .irp n, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31
    \move vmovaps, zmm\n, 64*\n-640
    .endr
    .endif
.endm

# Calls function(link, frame, stack arguments) with the x87, SSE, AVX and AVX-512 state kept, and
# leaves its result in rcx.
.macro HOOKSPOT_CALL function, wide
    sub rsp, [rip + {vectors} + {area_size}]
    and rsp, -64

    # Plain moves are much faster than XSAVE. They do when the x87 stack is empty and the upper
    # halves of the first 16 vector registers are zero, as they are at nearly every call.
    cmp qword ptr [rip + {vectors} + {method}], {moves}
    jb 20f
    fnstsw ax
    test ah, 0x38
    jnz 20f
    mov ecx, 1
    xgetbv
    test al, {upper_halves}
    jnz 20f
    HOOKSPOT_VECTORS HOOKSPOT_STORE, \wide
    stmxcsr [rsp + 320]
    HOOKSPOT_INVOKE \function
    vzeroupper
    ldmxcsr [rsp + 320]
    HOOKSPOT_VECTORS HOOKSPOT_LOAD, \wide
    jmp 6f

20: xor edx, edx
    .irp offset, 512, 520, 528, 536, 544, 552, 560, 568
    mov [rsp + \offset], rdx
    .endr
    mov eax, {components}
    cmp qword ptr [rip + {vectors} + {method}], {xsave}
    jb 2f
    je 3f
    xsavec64 [rsp]
    jmp 4f
2:  fxsave64 [rsp]
    jmp 4f
3:  xsave64 [rsp]
4:  emms
    HOOKSPOT_INVOKE \function
    cmp qword ptr [rip + {vectors} + {method}], {xsave}
    jb 5f
    xor edx, edx
    mov eax, {components}
    xrstor64 [rsp]
    jmp 6f
5:  fxrstor64 [rsp]
6:  lea rsp, [rbp + .LCALL]
.endm

# As HOOKSPOT_CALL, but keeps only xmm0 to xmm15.
.macro HOOKSPOT_SSE_CALL function, unused
    sub rsp, 256
    and rsp, -64
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    movaps [rsp + 16*\n], xmm\n
    .endr
    HOOKSPOT_INVOKE \function
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    movaps xmm\n, [rsp + 16*\n]
    .endr
    lea rsp, [rbp + .LCALL]
.endm

.macro HOOKSPOT_HANDLER_FRAME name, call, wide
HOOKSPOT_BEGIN \name
    push rbp
    .cfi_def_cfa_offset 16
    .cfi_offset rbp, -16
    mov rbp, rsp
    .cfi_def_cfa_register rbp
    lea rsp, [rbp + .LCALL]
    mov [rbp - 24], r11
    HOOKSPOT_SAVE .LENTRY
    \call {on_enter}, \wide
    mov r11, [rbp - 24]
    mov rax, [r11 + {next}]
    mov [rbp - 16], rax
    test rcx, rcx
    jnz 7f

    # No exit is wanted: take the frame down and go on. Signals leave the red zone alone.
    HOOKSPOT_RESTORE .LENTRY
    .cfi_remember_state
    leave
    .cfi_def_cfa rsp, 8
    .cfi_restore rbp
    jmp [rsp - 24]
    .cfi_restore_state

7:  mov rcx, [rbp + .LCALL + {stack_arguments}]
    lea rax, [rcx * 8]
    sub rsp, rax
    and rsp, -64
    jrcxz 9f
8:  mov rax, [rbp + rcx * 8 + 8]
    mov [rsp + rcx * 8 - 8], rax
    dec rcx
    jnz 8b
9:  HOOKSPOT_RESTORE .LENTRY
    call [rbp - 16]
    mov [rbp - 8], r11
    HOOKSPOT_SAVE .LEXIT
    lea rsp, [rbp + .LCALL]
    \call {on_exit}, \wide
    HOOKSPOT_RESTORE .LEXIT
    leave
    .cfi_def_cfa rsp, 8
    .cfi_restore rbp
    ret
    int3
HOOKSPOT_END \name
.endm

.pushsection .text.hookspot_frames, "ax", @progbits

# On Skylake, XSAVE with XRSTOR or a 512-bit move slows the whole core by a quarter for a while. A move
# does so even behind a mispredicted branch, which is why these are separate frames.
HOOKSPOT_HANDLER_FRAME hookspot_handler_frame_wide, HOOKSPOT_CALL, 1
HOOKSPOT_HANDLER_FRAME hookspot_handler_frame, HOOKSPOT_CALL, 0
HOOKSPOT_HANDLER_FRAME hookspot_handler_frame_sse, HOOKSPOT_SSE_CALL, 0

.popsection
