/* Duktape on strings, closures, objects and regular expressions. */
#include "/usr/share/duktape/duktape.c"

static const char source[] =
    "function Queue() { this.items = []; }"
    "Queue.prototype.add = function (item) { this.items.push(item); return this; };"
    "var words = 'the quick brown fox jumps over the lazy dog'.split(' '), counts = {}, queue = new Queue();"
    "for (var round = 0; round < 150; round++) words.forEach(function (word, at) {"
    "  var key = word.toUpperCase().charAt(at % word.length) + (round % 17);"
    "  counts[key] = (counts[key] || 0) + word.length; if (/[aeiou].[a-z]$/.test(word)) queue.add(key); });"
    "var sieve = [], primes = 0;"
    "for (var n = 2; n < 6000; n++) if (!sieve[n]) { primes++; for (var m = n * n; m < 6000; m += n) sieve[m] = true; }"
    "[Object.keys(counts).length, queue.items.join('').indexOf('Z9'), primes, JSON.stringify(counts).length].join()";

/* The engine hashes with its heap's address, so that is the same in every build. */
#include <sys/mman.h>
static char *next;
static void *take(void *self, size_t size) {
  *(size_t *)next = size;
  next += 16 + ((size + 15) & -16);
  return next - ((size + 15) & -16);
}
static void *grow(void *self, void *old, size_t size) {
  size_t kept = old ? *(size_t *)((char *)old - 16) : 0;
  return memcpy(take(self, size), old, kept < size ? kept : size);
}
static void drop(void *self, void *block) {}

int main(void) {
  next = mmap((void *)0x50000000, 1 << 29, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
  duk_context *context = duk_create_heap(take, grow, drop, 0, 0);
  duk_eval_string(context, source);
  puts(duk_to_string(context, -1));
}
