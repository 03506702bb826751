/* Small kernels that keep many values live: a bytecode machine, a block transform, a sort and a hash. */
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#define APART __attribute__((noinline))

enum { PUSH, ADD, MUL, DUP, SWAP, DROP, LOOP, MIX, HALT };

APART uint64_t mix(uint64_t x) { return (x ^ x >> 29) * 0x9e3779b97f4a7c15u; }

APART uint64_t interpret(const uint8_t *code, uint64_t rounds) {
  uint64_t stack[16] = {1}, *top = stack, steps = 0;
  for (const uint8_t *next = code;; steps++) {
    switch (*next++) {
    case PUSH: *++top = *next++; break;
    case ADD: top--; *top += top[1]; break;
    case MUL: top--; *top *= top[1]; break;
    case DUP: top[1] = *top; top++; break;
    case SWAP: { uint64_t old = *top; *top = top[-1]; top[-1] = old; break; }
    case DROP: top--; break;
    case MIX: *top = mix(*top + steps); break;
    case LOOP: if (--rounds) next = code; break;
    default: return *top + steps;
    }
  }
}

APART void transform(uint32_t state[16], int rounds) {
  uint32_t x[16];
  memcpy(x, state, sizeof x);
  while (rounds--) {
#pragma unroll
    for (int i = 0; i < 16; i++) {
      uint32_t sum = x[(i + 1) % 16] + x[(i + 6) % 16];
      x[i] ^= sum << (i + 3) | sum >> (29 - i);
    }
    if (rounds % 8 == 0) x[0] += mix(x[15]);
  }
  for (int i = 0; i < 16; i++) state[i] += x[i];
}

APART void sort(uint32_t *items, long count) {
  if (count < 2) return;
  uint32_t pivot = items[count / 2], *low = items, *high = items + count - 1;
  while (low <= high) {
    while (*low < pivot) low++;
    while (*high > pivot) high--;
    if (low > high) break;
    uint32_t old = *low;
    *low++ = *high;
    *high-- = old;
  }
  sort(items, high - items + 1);
  sort(low, items + count - low);
}

APART double polynomial(const uint32_t *coefficients, int count, double x) {
  double value = 0, slope = 0;
  while (count--) {
    slope = slope * x + value;
    value = value * x + mix(coefficients[count]) % 7;
  }
  return value - slope;
}

int main(void) {
  static const uint8_t code[] = {DUP, PUSH, 3, MUL, SWAP, MIX, ADD, PUSH, 9, DROP, LOOP, HALT};
  uint32_t state[16] = {1, 2, 3}, items[256];
  for (int i = 0; i < 256; i++) {
    transform(state, 9);
    items[i] = state[i % 16];
  }
  sort(items, 256);
  uint64_t digest = 0;
  for (int i = 0; i < 256; i++) digest = mix(digest + items[i]);
  printf("%llx %llx %.6f\n", (unsigned long long)interpret(code, 500), (unsigned long long)digest, polynomial(items, 40, 0.75));
}
