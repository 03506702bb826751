/* Frames with lists of saves of many lengths, without a C library. It runs on RV32. */
#if __riscv
__asm__(".macro EACH operation, last, size\n"
        "  .set number, 0\n"
        "  .irp reg, ra, s0, s1, s2, s3, s4, s5, s6, s7, s8, s9, s10, s11\n"
        "    .if number <= \\last\n \\operation \\reg, \\size - 4 - 4 * number(sp)\n .endif\n"
        "    .set number, number + 1\n"
        "  .endr\n"
        ".endm\n"
        ".irp last, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12\n"
        "  .set size, (\\last + 4) / 4 * 16\n"
        "  __riscv_save_\\last: addi sp, sp, -size\n EACH sw, \\last, size\n jr t0\n"
        "  __riscv_restore_\\last: EACH lw, \\last, size\n addi sp, sp, size\n ret\n"
        ".endr\n");
#endif

unsigned long __stack_chk_guard = 77;
void __stack_chk_fail(void) { __builtin_trap(); }

#define APART __attribute__((noinline))

static volatile unsigned source = 3;

APART unsigned next(volatile char *scratch) {
  *scratch = 9;
  return source = source * 5 + 1;
}

#define HOLDING(name, count, local)                                     \
  APART unsigned name(int n) {                                          \
    local;                                                              \
    unsigned held[count], total = 0;                                    \
    if (n == 0) return 1;                                               \
    _Pragma("unroll") for (int k = 0; k < count; k++) held[k] = next(bytes); \
    total = next(bytes + 1);                                            \
    _Pragma("unroll") for (int k = 0; k < count; k++) total = total * 33 ^ held[k]; \
    return total + bytes[0];                                            \
  }

HOLDING(one, 1, char bytes[2])
HOLDING(four, 4, char bytes[40])
HOLDING(eleven, 11, char bytes[100])
HOLDING(many, 20, char bytes[5000])
HOLDING(dynamic, 6, char bytes[n + 2])
HOLDING(aligned, 3, _Alignas(64) char bytes[8])

#if __riscv
static void call(long number, long first, const char *second, long third) {
  register long a7 __asm__("a7") = number, a0 __asm__("a0") = first, a2 __asm__("a2") = third;
  register const char *a1 __asm__("a1") = second;
  __asm__ volatile("ecall" : "+r"(a0) : "r"(a7), "r"(a1), "r"(a2) : "memory");
}

long shadow_stack[64];
__asm__(".globl _start\n_start: la gp, shadow_stack\n j start");

void start(void) {
  enum { WRITE = 64, EXIT = 93 };
  unsigned total = 0;
  for (int n = 0; n < 3; n++) total = total * 7 + one(n) + four(n) + eleven(n) + many(n) + dynamic(n) + aligned(n);
  char digits[9];
  for (int k = 0; k < 8; k++) digits[k] = 'a' + (total >> 4 * k & 15);
  digits[8] = '\n';
  call(WRITE, 1, digits, 9);
  call(EXIT, 0, 0, 0);
}
#endif
