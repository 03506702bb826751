/* What the programs of scripts/random_frames.py share. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unwind.h>

#define APART __attribute__((noinline))

typedef __UINTPTR_TYPE__ word;
typedef word pair __attribute__((vector_size(16)));
typedef word quad __attribute__((vector_size(32)));
struct big { word at[5]; };
struct aligned { _Alignas(64) word at[3]; };

volatile word sink;
__thread word local_total;
int depth;
void *outermost;

APART _Noreturn void fail(const char *why) {
  puts(why);
  exit(1);
}

APART word fill(volatile char *bytes, word size, word alignment, word seed) {
  if ((word)bytes % alignment) fail("misaligned object");
  bytes[0] = seed, bytes[size / 2] = seed >> 8, bytes[size - 1] = seed >> 16;
  return seed * 3 + 1;
}

APART word digest(volatile char *bytes, word size) { return bytes[0] + bytes[size / 2] * 257 + bytes[size - 1] * 65537; }

APART void jump_if(jmp_buf target, int condition) {
  if (condition) longjmp(target, 1);
}

static _Unwind_Reason_Code visit(struct _Unwind_Context *frame, void *found) {
  *(int *)found |= (void *)_Unwind_GetIP(frame) == outermost;
  return _URC_NO_REASON;
}

APART void unwind(void) {
  int found = 0;
  _Unwind_Backtrace(visit, &found);
  if (!found) fail("the unwinder lost its way");
}

#if __x86_64__
#define CLOBBER() __asm__ volatile("xor %%r12d, %%r12d; xor %%r15d, %%r15d" ::: "r12", "r15", "cc")
#define PEEK_AT_FRAME() (sink = __builtin_ia32_readeflags_u64())
#elif __i386__
#define CLOBBER() __asm__ volatile("xor %%edi, %%edi" ::: "edi", "cc")
#define PEEK_AT_FRAME() (sink = __builtin_ia32_readeflags_u32())
#elif __aarch64__
#define CLOBBER() __asm__ volatile("mov x21, 0; mov x30, 0; movi d9, 0" ::: "x21", "x30", "v9")
#define PEEK_AT_FRAME() (sink = (word)__builtin_return_address(0))
#else
#define CLOBBER() __asm__ volatile("li s2, 0; li ra, 0; fmv.d.x fs1, zero" ::: "s2", "ra", "fs1")
#define PEEK_AT_FRAME() (sink = (word)__builtin_return_address(0))
#endif

/* A value that lives across other statements: a scalable vector where there are any, else a long double. */
#if __ARM_FEATURE_SVE
#include <arm_sve.h>
#define WIDE svint64_t
#define WIDEN(seed) ({ WIDE made = svindex_s64(seed, 3); __asm__ volatile("" : "+w"(made)); made; })
#define NARROW(value) (word) svaddv(svptrue_b64(), value)
#elif __riscv_vector
#include <riscv_vector.h>
#define WIDE vint64m2_t
#define WIDEN(seed) ({ WIDE made = __riscv_vmv_v_x_i64m2(seed, 4); __asm__ volatile("" : "+vr"(made)); made; })
#define NARROW(value) (word) __riscv_vmv_x(__riscv_vredsum(value, __riscv_vmv_v_x_i64m1(0, 1), 4))
#else
/* regress.py runs all passes in one stretch, which leaves no turn for llc's x87 stackifier. */
#if __x86_64__ && __linux__
#define WIDE double
#else
#define WIDE long double
#endif
#define WIDEN(seed) ({ volatile WIDE made = (seed) & 1023; made * 3; })
#define NARROW(value) (word)(value)
#endif

/* On Windows, llc's text does not keep a frame's address, which setjmp takes. */
#if _WIN64
#define FRAME_ADDRESS() 0
#define TRY_JUMP(condition) (sink = condition)
#else
#define FRAME_ADDRESS() __builtin_frame_address(0)
#define TRY_JUMP(condition) { jmp_buf target; if (!setjmp(target)) jump_if(target, condition); }
#endif
