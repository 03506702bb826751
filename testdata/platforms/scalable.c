/* Scalable vectors in spills, locals and saves, beside fixed, over-aligned, dynamic and large objects. */
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#if __aarch64__
#include <arm_sve.h>
typedef svint32_t Vector;
typedef svint32x3_t Triple;
typedef svbool_t Mask;
#define ALL svptrue_b32()
#define COUNTING(first) svindex_s32(first, 1)
#define ADD(a, b) svadd_x(ALL, a, b)
#define SUM(a) (long)svaddv(ALL, a)
#define BELOW(a, limit) svcmplt(ALL, a, limit)
#define ADD_WHERE(mask, a, b) svadd_m(mask, a, b)
#define TRIPLE(a, b, c) svcreate3(a, b, c)
#define FIELD(triple, number) svget3(triple, number)
#define HOLD(value) __asm__ volatile("" : "+w"(value))
#define HOLD_TRIPLE(value) svst3(ALL, sink, value)
#define SPOIL "z8", "z9", "z15", "z16", "z23", "p4", "p5", "p15"
#else
#include <riscv_vector.h>
typedef vint32m2_t Vector;
typedef vint32m2x3_t Triple;
typedef vbool16_t Mask;
#define ALL __riscv_vsetvlmax_e32m2()
#define COUNTING(first) __riscv_vadd(__riscv_vreinterpret_i32m2(__riscv_vid_v_u32m2(ALL)), first, ALL)
#define ADD(a, b) __riscv_vadd(a, b, ALL)
#define SUM(a) (long)__riscv_vmv_x(__riscv_vredsum(a, __riscv_vmv_v_x_i32m1(0, 1), ALL))
#define BELOW(a, limit) __riscv_vmslt(a, limit, ALL)
#define ADD_WHERE(mask, a, b) __riscv_vadd_mu(mask, a, a, b, ALL)
#define TRIPLE(a, b, c) __riscv_vcreate_v_i32m2x3(a, b, c)
#define FIELD(triple, number) __riscv_vget_i32m2(triple, number)
#define HOLD(value) __asm__ volatile("" : "+vr"(value))
#define HOLD_TRIPLE(value) __asm__ volatile("" : "+vr"(value))
#define SPOIL "v1", "v2", "v3", "v5", "v24", "v25", "v26", "v27", "v31"
#endif

#define APART __attribute__((noinline))

int32_t sink[1024];

APART void touch(void *object, size_t size) {
  memset(object, 1, size);
  __asm__ volatile("" ::"r"(object) : "memory", SPOIL);
}

APART Vector saves_some(Vector a, Mask mask) {
  __asm__ volatile("" ::: SPOIL);
  return ADD_WHERE(mask, a, a);
}

APART void doubles(Vector *a) { *a = ADD(*a, *a); }

/* The same work around each kind of local, under the plain and the vector convention. */
#define BODY(local, size)                                                                             \
  Vector b = COUNTING(n), kept = COUNTING(3 * n), in_memory = COUNTING(7);                            \
  HOLD(b);                                                                                            \
  Mask mask = BELOW(b, n + 3);                                                                        \
  Triple triple = TRIPLE(a, b, kept);                                                                 \
  HOLD_TRIPLE(triple);                                                                                \
  local;                                                                                              \
  touch(bytes, size);                                                                                 \
  doubles(&in_memory);                                                                                \
  HOLD_TRIPLE(triple);                                                                                \
  Vector result = ADD(saves_some(FIELD(triple, 1), mask), ADD(FIELD(triple, 2), FIELD(triple, 0)));   \
  result = ADD_WHERE(mask, result, ADD(in_memory, saves_some(b, mask)));                              \
  long total = SUM(result) + bytes[0] + bytes[size - 1] + i8 + i9 + (uintptr_t)bytes % __alignof__(bytes)

#define MANY long i1, long i2, long i3, long i4, long i5, long i6, long i7, long i8, long i9
#define SHAPE(name, local, size)                                                                      \
  APART long name(int n, MANY) {                                                                      \
    Vector a = COUNTING(1);                                                                           \
    BODY(local, size);                                                                                \
    return total;                                                                                     \
  }                                                                                                   \
  APART Vector name##_of_vector(Vector a, int n, MANY) {                                              \
    BODY(local, size);                                                                                \
    return ADD(result, COUNTING((int)total));                                                         \
  }

SHAPE(small, char bytes[24], 24)
SHAPE(large, char bytes[70000], 70000)
SHAPE(aligned, _Alignas(256) char bytes[300], 300)
SHAPE(dynamic, char bytes[n], n)
SHAPE(both, _Alignas(64) char other[64]; touch(other, 64); char bytes[n], n)

APART long variadic(int n, ...) {
  va_list list;
  va_start(list, n);
  Vector a = COUNTING(n);
  HOLD(a);
  touch(sink, 4);
  long total = 0;
  while (n--) total += va_arg(list, long);
  va_end(list);
  return total + SUM(a);
}

#if __riscv
/* The saves fill the prologue's first step, so no probe may follow them. */
APART __attribute__((riscv_vector_cc)) void two_saves(void) {
  char bytes[5000];
  __asm__ volatile("" ::"r"(bytes) : "s3", "s4", "v1");
}
#endif

#define SHOW(name)                                                                                    \
  printf(#name " %ld", name(40, 1, 2, 3, 4, 5, 6, 7, 8, 9));                                          \
  printf(" %ld\n", SUM(ADD(name##_of_vector(held, 40, 1, 2, 3, 4, 5, 6, 7, 8, 9), ADD(held, name##_of_vector(held, 9, 1, 2, 3, 4, 5, 6, 7, 8, 9)))))

int main(void) {
  Vector held = COUNTING(11);
  HOLD(held);
  SHOW(small);
  SHOW(large);
  SHOW(aligned);
  SHOW(dynamic);
  SHOW(both);
  printf("%ld\n", variadic(10, 1L, 2L, 3L, 4L, 5L, 6L, 7L, 8L, 9L, 10L));
}
