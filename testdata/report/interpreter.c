/* A stack machine whose state is more than the registers that a call preserves. */
void trace(long step, long value);

long run(const unsigned char *code, long *stack, const long *constants, long *globals, long fuel) {
  long acc = 0, steps = 0, checksum = 0;
  while (fuel--) {
    steps++;
    switch (*code++) {
    case 0: *stack++ = acc; break;
    case 1: acc += *--stack; break;
    case 2: acc = constants[*code++]; break;
    case 3: globals[*code++] = acc; break;
    case 4: trace(steps, acc); break;
    case 5: return acc + checksum;
    }
    checksum = checksum * 31 + acc;
  }
  return checksum;
}
