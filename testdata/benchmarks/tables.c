/* A C lexer and a JSON tokeniser feeding two kinds of hash table. */
#define STB_C_LEXER_IMPLEMENTATION
#define STB_DS_IMPLEMENTATION
#include <jsmn.h>
#include <stb/stb_c_lexer.h>
#include <stb/stb_ds.h>
#include <stdio.h>
#include <uthash.h>

struct word { char *text; int count; UT_hash_handle hh; };
static char text[1 << 19], json[1 << 20], scratch[1 << 12];
static jsmntok_t tokens[64];

static int by_count(struct word *a, struct word *b) { return b->count - a->count; }

int main(void) {
  size_t size = fread(text, 1, sizeof text, fopen("/usr/include/stb/stb_image.h", "r"));
  struct word *words = 0, *word;
  struct { char *key; int value; } *lengths = 0;
  stb_lexer lexer;
  sh_new_arena(lengths);
  for (stb_c_lexer_init(&lexer, text, text + size, scratch, sizeof scratch); stb_c_lexer_get_token(&lexer);) {
    if (lexer.token != CLEX_id) continue;
    HASH_FIND_STR(words, lexer.string, word);
    if (!word) {
      word = calloc(1, sizeof *word);
      word->text = strdup(lexer.string);
      HASH_ADD_KEYPTR(hh, words, word->text, strlen(word->text), word);
    }
    word->count++;
    shput(lengths, lexer.string, lexer.where_firstchar - text);
  }
  HASH_SORT(words, by_count);
  long sum = 0;
  for (word = words; word; word = word->hh.next) {
    jsmn_parser parser;
    jsmn_init(&parser);
    int length = sprintf(json, "{\"name\": \"%s\", \"seen\": [%d, {\"last\": %d}, true, null]}", word->text, word->count,
                         shget(lengths, word->text));
    sum = sum * 3 % 1000003 + jsmn_parse(&parser, json, length, tokens, 64) + tokens[8].end;
  }
  printf("%s %ld\n", words->text, sum);
}
