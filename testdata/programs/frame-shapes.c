/* One function for each shape of frame, each called along all its paths. It runs few instructions, so that
   scripts/single_step.py can unwind from every one. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#define OWN static __attribute__((noinline))
#define RARELY(condition) __builtin_expect(condition, 0)

static jmp_buf escape;
static volatile long cells[16] = {2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41, 43, 47, 53};

OWN long next(long value) { return value + cells[0]; }
OWN void touch(void *memory) { __asm__ volatile("" : : "r"(memory) : "memory"); }
OWN _Noreturn void give_up(long value) { longjmp(escape, value | 1); }

/* Holds more values across a call than there are callee-saved registers. */
#define CROWD(sum)                                                                                        \
  {                                                                                                       \
    long a = cells[1], b = cells[2], c = cells[3], d = cells[4], e = cells[5], f = cells[6];              \
    long g = cells[7], h = cells[8], i = cells[9], j = cells[10], k = cells[11], l = cells[12];           \
    sum = (((((((((((next(sum) + a) * b) ^ c) * d) - e) * f) ^ g) * h) - i) * j) ^ k) * l & 0xffff;       \
  }

#define PAIR(sum)                                   \
  {                                                 \
    long a = cells[1], b = cells[2], c = cells[3];  \
    sum = (((next(sum) + a) * b) ^ c) & 0xffff;     \
  }

OWN long early_exits(long path) {
  if (path & 1) return cells[1];
  if (path & 2) {
    if (path & 4) return cells[2] * path;
    return next(path) + path;
  }
  for (long i = 0; i < (path & 12); i++) path += cells[i];
  return path;
}

OWN long saves_on_rare_paths(long path) {
  long sum = next(path);
  if (RARELY(path & 1)) CROWD(sum)
  sum = next(sum);
  if (RARELY(path & 2)) PAIR(sum)
  if (path & 4) sum = next(sum) + 1;
  if (RARELY(path & 8)) CROWD(sum)
  return next(sum) + 2;
}

/* The arms end alike, so llc would merge their tails. */
OWN long common_tails(long path) {
  long sum = next(path);
  switch (path & 7) {
    case 0: PAIR(sum) cells[13] = sum, cells[14] = 1, cells[15] = 2; break;
    case 1: sum *= 3; cells[13] = sum, cells[14] = 1, cells[15] = 2; break;
    case 2: CROWD(sum) cells[13] = sum, cells[14] = 1, cells[15] = 2; break;
    case 3: sum = next(sum); cells[13] = sum, cells[14] = 1, cells[15] = 2; break;
    case 4: if (path & 8) give_up(sum); break;
    case 5: if (path & 8) { CROWD(sum) give_up(sum); } break;
  }
  return sum;
}

OWN long failures_only(long path) {
  if (RARELY(path == 3)) give_up(cells[1]);
  long sum = cells[path & 7];
  if (RARELY(path == 6)) give_up(cells[1]);
  return sum * cells[2];
}

OWN long two_steps(long path) {
  volatile char bytes[3000];
  bytes[path] = 1;
  return path & 1 ? bytes[path] : cells[3];
}

OWN long many_pages(long path) {
  char bytes[70000];
  if (path & 1) return 1;
  touch(bytes);
  return path & 2 ? next(path) + 1 : path;
}

OWN long many_pages_in_a_leaf(long path) {
  volatile char bytes[40000];
  bytes[path] = 1;
  return path & 1 ? bytes[path] : cells[3];
}

OWN long aligned_and_dynamic(long path) {
  _Alignas(64) char aligned[64];
  char dynamic[path + 1];
  touch(aligned);
  touch(dynamic);
  if (path & 1) PAIR(path)
  return path;
}

OWN long wide(long a, long b, long c, long d, long e, long f, long g, long h, long i, long j, long k) {
  return a + b + c + d + e + f + g + h + i + j + k;
}

OWN long arguments_on_the_stack(long path) {
  long (*volatile callee)(long, long, long, long, long, long, long, long, long, long, long) = wide;
  return path & 1 ? callee(path, 1, 2, 3, 4, 5, path, cells[1], cells[2], 6, cells[3]) + path : path;
}

OWN long add_up(int count, ...) {
  va_list values;
  va_start(values, count);
  long sum = 0;
  while (count--) sum += next(va_arg(values, long));
  va_end(values);
  return sum;
}

OWN long variadic(long path) { return add_up(path & 3, 1L, 2L, 3L); }

OWN long floats_across_calls(long path) {
  double a = cells[1], b = cells[2];
  if (path & 1) return path;
  return (next(path) + a) * b;
}

OWN long recursive(long path) { return path < 2 ? path : recursive(path / 2) * 3 + recursive(path / 3); }

static long (*const volatile shapes[])(long) = {
    early_exits, saves_on_rare_paths,  common_tails,        failures_only,          two_steps, many_pages,
    variadic,    many_pages_in_a_leaf, aligned_and_dynamic, arguments_on_the_stack, recursive, floats_across_calls,
};

int main(void) {
  static long sum, shape, path;
  for (shape = 0; shape < sizeof shapes / sizeof *shapes; shape++)
    for (path = 0; path < 16; path++)
      if (!setjmp(escape)) sum += shapes[shape](path);
  printf("%ld\n", sum);
}
