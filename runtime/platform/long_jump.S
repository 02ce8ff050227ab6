/* setjmp and longjmp for the Lua that is linked into the command, on x86-64.
 *
 * Each resume sets a jump and each yield takes it. The C library's pair also looks after signal
 * masks and the cancellation of threads, which Lua does not need, and which costs about 6% of a
 * switch. These save and restore only the registers that a call must preserve. They know nothing
 * of a shadow stack. scripts/cmake/long_jump.cmake has the linker put them in. */

/* Their places in the jmp_buf. */
#define RBX 0
#define RBP 8
#define R12 16
#define R13 24
#define R14 32
#define R15 40
#define RSP 48
#define RIP 56

#define ENTRY(name) .globl name; .hidden name; .type name, @function; name:

  .text

/* int setjmp(jmp_buf %rdi) */
  .p2align 4
ENTRY(__wrap_setjmp)
ENTRY(__wrap__setjmp)
  mov %rbx, RBX(%rdi)
  mov %rbp, RBP(%rdi)
  mov %r12, R12(%rdi)
  mov %r13, R13(%rdi)
  mov %r14, R14(%rdi)
  mov %r15, R15(%rdi)
  lea 8(%rsp), %rdx /* as it will be after the return */
  mov %rdx, RSP(%rdi)
  mov (%rsp), %rdx
  mov %rdx, RIP(%rdi)
  xor %eax, %eax
  ret

/* void longjmp(jmp_buf %rdi, int %esi), where Lua never passes 0 */
  .p2align 4
ENTRY(__wrap_longjmp)
ENTRY(__wrap__longjmp)
ENTRY(__wrap___longjmp_chk)
  mov %esi, %eax
  mov RBX(%rdi), %rbx
  mov RBP(%rdi), %rbp
  mov R12(%rdi), %r12
  mov R13(%rdi), %r13
  mov R14(%rdi), %r14
  mov R15(%rdi), %r15
  mov RIP(%rdi), %rdx /* first, as a signal may overwrite what lies below the new stack pointer */
  mov RSP(%rdi), %rsp
  jmp *%rdx

/* The stack need not be executable. */
  .section .note.GNU-stack, "", @progbits
