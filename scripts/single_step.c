/* Runs a program one instruction at a time, and has libgcc's unwinder find the caller from each.

   The code under test is in the section `stepped`, and main is wrapped by the linker. On entry to each function its
   return address, SP and callee-saved registers are recorded; the unwinder must give exactly those back.
   x86-64 steps by the trap flag. Elsewhere every instruction but the next is overwritten by a breakpoint. */
#define _GNU_SOURCE
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>
#include <unwind.h>

typedef mcontext_t *Registers;
extern char __start_stepped[], __stop_stepped[];
int __real_main(int, char **);

#if defined __x86_64__
enum { TRAP_FLAG = 0x100 };
static const int callee_saved[] = {3, 6, 12, 13, 14, 15};
static const int places[] = {[3] = REG_RBX, [6] = REG_RBP, [12] = REG_R12, REG_R13, REG_R14, REG_R15};
static uintptr_t value_of(Registers at, int number) { return at->gregs[places[number]]; }
static char *pc_of(Registers at) { return (char *)at->gregs[REG_RIP]; }
static uintptr_t stack_of(Registers at) { return at->gregs[REG_RSP]; }
static uintptr_t return_address_on_entry(Registers at) { return *(uintptr_t *)stack_of(at); }
static uintptr_t cfa_on_entry(Registers at) { return stack_of(at) + 8; }
static void start_stepping(void) { raise(SIGTRAP); }
static void step(Registers at) { at->gregs[REG_EFL] |= TRAP_FLAG; }
#else
#if defined __aarch64__
static const uint32_t breakpoint = 0xd4200000;
static const int callee_saved[] = {19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29};
static uintptr_t value_of(Registers at, int number) { return at->regs[number]; }
static char *pc_of(Registers at) { return (char *)at->pc; }
static uintptr_t stack_of(Registers at) { return at->sp; }
static uintptr_t return_address_on_entry(Registers at) { return at->regs[30]; }
static size_t length_of(const char *instruction) { return 4; }
#else
static const uint16_t breakpoint = 0x9002;
static const int callee_saved[] = {8, 9, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27};
static uintptr_t value_of(Registers at, int number) { return at->__gregs[number]; }
static char *pc_of(Registers at) { return (char *)at->__gregs[0]; }
static uintptr_t stack_of(Registers at) { return at->__gregs[2]; }
static uintptr_t return_address_on_entry(Registers at) { return at->__gregs[1]; }
static size_t length_of(const char *instruction) { return (*instruction & 3) == 3 ? 4 : 2; }
#endif
static uintptr_t cfa_on_entry(Registers at) { return stack_of(at); }
static char *original;

static void cover(char *start, size_t length) {
  for (size_t at = 0; at < length; at += sizeof breakpoint) memcpy(start + at, &breakpoint, sizeof breakpoint);
  __builtin___clear_cache(start, start + length);
}

static void uncover(char *start, size_t length) {
  memcpy(start, original + (start - __start_stepped), length);
  __builtin___clear_cache(start, start + length);
}

static void start_stepping(void) {
  size_t size = __stop_stepped - __start_stepped;
  char *page = __start_stepped - (uintptr_t)__start_stepped % getpagesize();
  original = memcpy(malloc(size), __start_stepped, size);
  if (mprotect(page, __stop_stepped - page, PROT_READ | PROT_WRITE | PROT_EXEC)) abort();
  cover(__start_stepped, size);
}

static void step(Registers at) {
  static char *previous;
  if (previous) cover(previous, length_of(original + (previous - __start_stepped)));
  previous = pc_of(at);
  uncover(previous, length_of(original + (previous - __start_stepped)));
}
#endif

enum { SAVES = sizeof callee_saved / sizeof *callee_saved, DEEPEST = 1 << 16 };

struct Activation {
  char *function;
  uintptr_t cfa, return_address, saved[SAVES];
};

static struct Activation activations[DEEPEST];
static int depth;
static long steps, most_steps;
static char *current;

_Noreturn static void fail(const char *why) {
  dprintf(2, "at %p, after %ld steps, the unwinder %s\n", current, steps, why);
  _exit(1);
}

/* Brings the records up to date, and returns that of the function that is running. */
static struct Activation *follow_calls(Registers at) {
  char *function = _Unwind_FindEnclosingFunction(current + 1);
  int is_entry = current == function;
  for (; depth > 0; depth--) {
    struct Activation *last = &activations[depth - 1];
    int has_returned = (uintptr_t)current == last->return_address && stack_of(at) >= last->cfa;
    int has_ended = is_entry ? cfa_on_entry(at) >= last->cfa : stack_of(at) > last->cfa || function != last->function;
    if (!has_returned && !has_ended) break;
  }
  if (is_entry && depth < DEEPEST) {
    struct Activation *new = &activations[depth++];
    *new = (struct Activation){function, cfa_on_entry(at), return_address_on_entry(at)};
    for (int i = 0; i < SAVES; i++) new->saved[i] = value_of(at, callee_saved[i]);
  }
  if (depth == 0) fail("has no table for this function");
  return &activations[depth - 1];
}

struct Walk {
  struct Activation *expected;
  int is_at_caller, has_compared;
};

static _Unwind_Reason_Code visit(struct _Unwind_Context *frame, void *argument) {
  struct Walk *walk = argument;
  if (!walk->is_at_caller) {
    walk->is_at_caller = (char *)_Unwind_GetIP(frame) == current;
    return _URC_NO_REASON;
  }
  if (_Unwind_GetIP(frame) != walk->expected->return_address) fail("has a wrong return address");
  if (_Unwind_GetCFA(frame) != walk->expected->cfa) fail("has a wrong stack pointer");
  for (int i = 0; i < SAVES; i++)
    if (_Unwind_GetGR(frame, callee_saved[i]) != walk->expected->saved[i]) fail("has a wrong register");
  walk->has_compared = 1;
  return _URC_END_OF_STACK;
}

/* QEMU enters an x86-64 handler with SP misaligned. */
#if defined __x86_64__
__attribute__((force_align_arg_pointer))
#endif
static void on_trap(int number, siginfo_t *info, void *context) {
  Registers at = &((ucontext_t *)context)->uc_mcontext;
  current = pc_of(at);
  if (__start_stepped <= current && current < __stop_stepped) {
    struct Walk walk = {follow_calls(at)};
    _Unwind_Backtrace(visit, &walk);
    if (!walk.has_compared) fail("loses the caller");
    steps++;
  }
  if (steps == most_steps) _exit(0);
  step(at);
}

static void on_crash(int number) { fail("or the program crashes"); }

/* The program's one argument is the number of steps after which to stop. */
int __wrap_main(int count, char **arguments) {
  most_steps = atol(arguments[1]);
  /* The first search sorts the tables, which takes a lock and memory. */
  _Unwind_FindEnclosingFunction(__start_stepped + 1);
  sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO}, NULL);
  signal(SIGSEGV, on_crash);
  start_stepping();
  int status = __real_main(1, arguments);
  _exit(status != 0 || steps == 0);
}
