/* Unwinding from every kind of call must find the callee-saved registers of an outer frame, also where
   they are saved on some paths only. */
#include <setjmp.h>
#include <stdio.h>
#include <unwind.h>

#if defined __riscv
#define SAVED(X) X(s1, 9) X(s2, 18) X(s3, 19) X(s4, 20) X(s5, 21) X(s6, 22) X(s7, 23) X(s8, 24) X(s9, 25)
#elif defined __aarch64__
#define SAVED(X) X(x19, 19) X(x20, 20) X(x21, 21) X(x22, 22) X(x23, 23) X(x24, 24) X(x25, 25) X(x26, 26) X(x27, 27)
#else
#define SAVED(X) X(rbx, 3) X(r12, 12) X(r13, 13) X(r14, 14) X(r15, 15)
#endif
#define OWN __attribute__((noinline))
#define RARELY(condition) __builtin_expect(condition, 0)

static long outer(int path);
static int right, wrong;
static jmp_buf escape;
static volatile long cells[8] = {2, 3, 5, 7, 11, 13, 17, 19};

static _Unwind_Reason_Code visit(struct _Unwind_Context *frame, void *unused) {
  if (_Unwind_GetRegionStart(frame) != (_Unwind_Ptr)outer) return _URC_NO_REASON;
#define COMPARE(name, number) _Unwind_GetGR(frame, number) == 1000 + number ? right++ : wrong++;
  SAVED(COMPARE)
  return _URC_END_OF_STACK;
}

static OWN long probe(long value) {
  _Unwind_Backtrace(visit, 0);
  return value + cells[0];
}

static OWN _Noreturn void give_up(long value) {
  probe(value);
  longjmp(escape, 1);
}

/* Holds six values across a call, and may not come back. */
#define CROWD(first, bit)                                                                        \
  {                                                                                              \
    long a = cells[first], b = cells[2], c = cells[3], d = cells[4], e = cells[5], f = cells[6]; \
    sum = probe(sum);                                                                            \
    if (RARELY(path & bit)) give_up(a);                                                          \
    sum = (((((probe(sum) + a) * b) ^ c) * d) - e) * f;                                          \
  }

/* Most calls here find the registers intact. */
static OWN long mostly_light(int path) {
  long sum = probe(probe(path));
  if (RARELY(path & 1)) give_up(sum);
  if (RARELY(path & 2)) CROWD(0, 4)
  return probe(probe(sum)) + 1;
}

/* Most calls here find them saved. */
static OWN long mostly_crowded(int path) {
  long sum = probe(path);
  if (RARELY(path & 8)) CROWD(0, 16)
  else if (RARELY(path & 32)) give_up(sum);
  else if (RARELY(path & 64)) CROWD(1, 128)
  return sum + mostly_light(path);
}

/* Only the failures need a frame here, and each makes its own. */
static OWN long checked_leaf(int path) {
  if (RARELY(path == 3 << 8)) give_up(cells[1]);
  long sum = cells[path & 7];
  if (RARELY(path == (3 << 8 | 1))) give_up(sum + 1);
  return sum * cells[1];
}

/* Failures before, inside and beside the function's own frame. */
static OWN long checked_early(int path) {
  if (RARELY(path == 1 << 8)) give_up(cells[2]);
  if (path & 4) {
    if (RARELY(path == (1 << 8 | 4))) give_up(cells[3]);
    return 1;
  }
  long sum = probe(cells[0]);
  if (RARELY(path == (1 << 8 | 2))) give_up(sum);
  return sum + probe(checked_leaf(path));
}

static OWN long outer(int path) {
#define PIN(name, number) register long name __asm__(#name) = 1000 + number; __asm__ volatile("" : "+r"(name));
#define KEEP(name, number) __asm__ volatile("" : : "r"(name));
  SAVED(PIN)
  long result = path < 256 ? mostly_crowded(path) : checked_early(path);
  SAVED(KEEP)
  return result;
}

int main(void) {
  static long sum, path;
  for (; path < 1024; path++)
    if (!setjmp(escape)) sum += outer(path);
  printf("%d right, %d wrong, sum %ld\n", right, wrong, sum);
}
