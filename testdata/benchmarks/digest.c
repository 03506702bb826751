/* Formats records, and hashes them one by one and as a stream. */
#define STB_SPRINTF_IMPLEMENTATION
#define XXH_INLINE_ALL
#define XXH_VECTOR XXH_SCALAR
#include <stb/stb_sprintf.h>
#include <stdio.h>
#include <xxhash.h>

static char journal[1 << 18];

int main(void) {
  int length = 0;
  unsigned long long sum = 0;
  for (int record = 1; record < 3000; record++) {
    int count = stbsp_sprintf(journal + length, "%-6d|%#llx|%9.3f|%g|%.*s\n", record, sum, record / 7., 1e5 / record,
                              record % 20, "abcdefghijklmnopqrstuvwxyz");
    sum += XXH3_64bits(journal + length, count) ^ XXH32(journal + length, count, record);
    length += count;
  }
  XXH3_state_t stream;
  XXH3_128bits_reset(&stream);
  for (int piece = 100; piece < length; piece *= 3) {
    for (int at = 0; at + piece <= length; at += piece) XXH3_128bits_update(&stream, journal + at, piece);
    sum += XXH64(journal, length, piece);
  }
  printf("%llx %llx\n", sum, (unsigned long long)XXH3_128bits_digest(&stream).high64);
}
