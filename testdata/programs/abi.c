/* The corners of the calling conventions and of frame layout, each of which prints what it computed. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <unwind.h>
#define APART __attribute__((noinline))

static volatile long unknown = 3;
static _Thread_local long per_thread = 40;

APART long stamp(volatile char *bytes, long size) {
  for (long at = 0; at < size; at += 61) bytes[at] = at;
  bytes[size - 1] = 7;
  return bytes[size / 2 / 61 * 61] + bytes[size - 1] + per_thread++;
}

APART long total(const char *kinds, ...) {
  va_list rest;
  va_start(rest, kinds);
  long sum = 0;
  for (; *kinds; kinds++) sum = sum * 3 + (*kinds == 'd' ? (long)va_arg(rest, double) : va_arg(rest, long));
  va_end(rest);
  return sum;
}

APART long twelve(long a, long b, long c, long d, long e, long f, long g, long h, long i, long j, int k, short l) {
  char own[40];
  return stamp(own, sizeof own) * l + k * j - i + h * g - f + e * d - c + b * a;
}

APART long far_apart(long n) {
  char small[3000], large[90000];
  return stamp(small, sizeof small) + stamp(large, sizeof large) * twelve(n, 1, 2, 3, 4, 5, 6, 7, 8, 9, small[61], large[122]);
}

APART long aligned_and_sized(long n) {
  _Alignas(256) char aligned[300];
  char sized[n];
  return stamp(aligned, 300) + stamp(sized, n) + ((uintptr_t)aligned + unknown - 3) % 256 + twelve(n, n, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10);
}

APART long mostly_early(long n) {
  if (n % 4) return n + 1;
  char scratch[16];
  long first = stamp(scratch, 16);
  return n & 8 ? first : first * stamp(scratch, 9);
}

#if !__i386__
__attribute__((preserve_most))
#endif
APART long keeps_most(long n) { return n * unknown + mostly_early(n); }

static jmp_buf start;
APART void escape(long value) { longjmp(start, value); }
APART long twice(long n) {
  long before = n * unknown;
  if (!setjmp(start)) escape(far_apart(n) | 1);
  return before;
}

APART long with_assembly(long n) {
  long tied = n, early, in_memory = n * 5;
  __asm__ volatile("" : "+r"(tied), "=&r"(early) : "r"(n + 2), "m"(in_memory), "1"(n + 9));
  __asm__ goto("" : "+r"(tied) : : : taken);
  return tied + early + in_memory;
taken:
  return -tied;
}

APART long computed(const char *steps) {
  static void *const targets[] = {&&twice, &&call, &&stop};
  long value = unknown;
  goto *targets[*steps++ - '0'];
twice: value *= 2; goto *targets[*steps++ - '0'];
call: value += mostly_early(value * 4); goto *targets[*steps++ - '0'];
stop: return value;
}

static _Unwind_Reason_Code tally(struct _Unwind_Context *context, void *frames) {
  (void)context;
  ++*(long *)frames;
  return _URC_NO_REASON;
}
APART long frames_above(long depth) {
  long frames = 0;
  char padding[5000];
  if (depth == 0) return _Unwind_Backtrace(tally, &frames), frames;
  return frames_above(depth - 1) + 0 * stamp(padding, sizeof padding) + unknown - 3;
}

int main(void) {
  long n = unknown;
  printf("%ld %ld\n", total("ldldldldldlddddd", n, 2.5, 3l, 4.5, 5l, 6.5, 7l, 8.5, 9l, 1.5, 2l, 3.5, 4.5, 5.5, 6.5, 7.5), far_apart(n));
  printf("%ld %ld %ld\n", aligned_and_sized(n * 70), mostly_early(n), mostly_early(n * 4));
  printf("%ld %ld %ld\n", keeps_most(n * 8), twice(n), with_assembly(n));
  printf("%ld %ld\n", computed("010112"), frames_above(n));
}
