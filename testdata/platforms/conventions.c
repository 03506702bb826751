/* Long doubles under pressure, other calling conventions, cleared registers, and a base pointer that is clobbered. */
#include <stdio.h>
#include <string.h>

#define APART __attribute__((noinline))

static volatile long double seed = 1.25L;

APART long double half(long double x) { return x / 2; }

/* The stackifier compares without popping here. */
APART unsigned long long truncated(long double a, long double b) { return a < b ? a * b : a + b; }

APART long double crowded(int n) {
  long double a = seed, b = seed + 1, c = seed + 2, d = seed + 3, e = seed + 4, f = seed + 5, g = seed + 6, h = seed + 7;
  double i = seed * 3;
  float j = seed * 5;
  for (int k = 0; k < n; k++) {
    a += b * c, b -= d / 8, c += e / 16, d -= f / 32, e += g / 64, f -= h / 4, g += i / 8, h -= j / 2;
    if (k % 3 == 0) a = half(a), i += 1, j += 2;
  }
  return a + b + c + d + e + f + g + h + i + j;
}

APART int bytes(const unsigned char *p, int n) {
  unsigned char a = 1, b = 2, c = 3, d = 4, e = 5, f = 6;
  for (int k = 0; k < n; k++) a += p[k] ^ f, b ^= a + k, c -= b, d += c > a, e ^= d * 3, f += e >> 1;
  return a + b + c + d + e + f + n;
}

#if __i386__
#define POPPING __attribute__((stdcall))
#define OTHER __attribute__((fastcall))
#define SPOIL_BASE(x) __asm__ volatile("incl %0; xorl %%esi, %%esi" : "+r"(x)::"esi")
#elif __x86_64__
#define POPPING __attribute__((sysv_abi))
#define OTHER __attribute__((ms_abi))
#define SPOIL_BASE(x) __asm__ volatile("incl %0; xorl %%ebx, %%ebx" : "+r"(x)::"rbx")
#elif __aarch64__
#define POPPING
#define OTHER __attribute__((preserve_most))
#define SPOIL_BASE(x) x++
#else
#define POPPING
#define OTHER
#define SPOIL_BASE(x) x++
#endif

APART POPPING int popping(int a, int b, int c, int d, int e, int f, int g, int h) { return a - b + c * d - e + f * g - h; }

APART OTHER double other(int a, double b, int c, double d, int e, double f) {
  double kept = b * d;
  return popping(a, c, e, 4, 5, 6, 7, 8) + kept + f + (double)half(b);
}

static __thread int per_thread;

/* The sequence that finds a thread's variable holds no call, and follows one whose callee pops. */
APART int after_popping(int n) {
  _Alignas(32) int aligned[8] = {n};
  __asm__ volatile("" ::"r"(aligned) : "memory");
  int result = popping(n, 2, 3, 4, 5, 6, 7, 8);
  for (int k = 0; k < n; k++) {
    __asm__ volatile("nop");
    half(k);
  }
  __asm__ volatile("nop");
  return result + per_thread++ + aligned[0];
}

#if __x86_64__
/* On Windows, a leaf saves XMM6 at a multiple of 16 from SP. */
APART int vector_leaf(int a, ...) {
  volatile int local = a;
  __asm__ volatile("" ::: "xmm6");
  return local;
}
#endif

APART int based(int n) {
  _Alignas(64) char aligned[64];
  char sized[n];
  memset(aligned, 1, 64), memset(sized, 2, n);
  int x = n;
  SPOIL_BASE(x);
  __asm__ volatile("" ::"r"(aligned), "r"(sized) : "memory");
  return x + aligned[n] + sized[1];
}

#if !__riscv
APART __attribute__((zero_call_used_regs("all"))) double cleared(int a, double b) { return a * b + bytes((void *)"abc", 3); }
APART __attribute__((zero_call_used_regs("used-gpr"))) long long cleared_few(int a, int b) { return (long long)a * b; }
#endif

#if __x86_64__ && __linux__
/* `iretq` may return to the same privilege level, so an interrupt can be staged. */
struct frame { unsigned long ip, cs, flags, sp, ss; };
static unsigned long seen;
APART __attribute__((no_caller_saved_registers, target("general-regs-only"))) void note(unsigned long what) { seen = seen * 100 + what; }
__attribute__((interrupt, target("general-regs-only"))) void plain_handler(struct frame *frame) { note(frame->cs); }
__attribute__((interrupt, target("general-regs-only"))) void coded_handler(struct frame *frame, unsigned long code) {
  note(frame->cs + code);
  note((unsigned long)__builtin_frame_address(0) % 16);
}
#define RAISE(code, handler)                                                                                      \
  __asm__ volatile("mov %%rsp, %%rax; sub $128, %%rsp; and $-16, %%rsp; mov %%ss, %%ecx; push %%rcx; push %%rax;" \
                   "pushfq; mov %%cs, %%ecx; push %%rcx; lea 1f(%%rip), %%rcx; push %%rcx;" code "jmp " handler "; 1:" \
                   ::: "rax", "rcx", "memory")
APART unsigned long interrupted(unsigned long a, unsigned long b) {
  RAISE("", "plain_handler");
  RAISE("push $7;", "coded_handler");
  return seen + a * b;
}
#endif

#if __i386__ || __x86_64__
static int counter;
APART __attribute__((no_caller_saved_registers, target("general-regs-only"))) void gentle(int a) { counter += a * counter + 3; }
#endif

int main(void) {
  printf("%.6f %d\n", (double)crowded(20), bytes((void *)"a stream of bytes", 17));
  printf("%llu\n", truncated(seed, seed * 8));
  int total = 0;
  for (int k = 0; k < 5; k++) total += popping(k, total, 3, 4, 5, 6, 7, 8) + (int)other(k, 2.5, total, 1.5, 3, 0.5);
  printf("%d %d %d\n", total, based(5), after_popping(3));
#if !__riscv
  printf("%.1f %lld\n", cleared(3, 1.5), cleared_few(1 << 20, 1 << 21));
#endif
#if __i386__ || __x86_64__
  for (int k = 0; k < 5; k++) gentle(k), total += k;
  printf("%d %d\n", counter, total);
#endif
#if __x86_64__ && __linux__
  printf("%lu\n", interrupted(total, 3));
#endif
}
