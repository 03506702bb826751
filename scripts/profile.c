/* A QEMU plugin. When the guest ends, it prints one line for each translated block on standard error:
   "block", its address, its length in instructions, how often it ran, and its memory accesses. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* Version 1 of the plugin interface, for which Debian has no header. */
typedef uint64_t plugin;
enum { ANY_ACCESS = 3, ADD = 0, PAGE = 4096 };
size_t qemu_plugin_tb_n_insns(const void *code);
uint64_t qemu_plugin_tb_vaddr(const void *code);
uint64_t qemu_plugin_insn_vaddr(const void *instruction);
size_t qemu_plugin_insn_size(const void *instruction);
void *qemu_plugin_tb_get_insn(const void *code, size_t position);
void qemu_plugin_register_vcpu_tb_exec_inline(void *code, int operation, void *counter, uint64_t step);
void qemu_plugin_register_vcpu_mem_inline(void *instruction, int access, int operation, void *counter, uint64_t step);
void qemu_plugin_register_vcpu_tb_trans_cb(plugin self, void (*)(plugin, void *));
void qemu_plugin_register_atexit_cb(plugin self, void (*)(plugin, void *), void *argument);
int qemu_plugin_version = 1;

static struct block {
  uint64_t address, length, runs, accesses, last;
  struct block *older;
} *newest;

/* An x86 instruction that lies across two pages gets a block of its own, yet QEMU also lists it in the one before. */
static uint64_t *straddlers;
static size_t straddler_count;

static uint64_t true_length(const struct block *block) {
  for (size_t each = 0; each < straddler_count; each++)
    if (straddlers[each] == block->last) return block->length - 1;
  return block->length;
}

static void on_translation(plugin self, void *code) {
  uint64_t start = qemu_plugin_tb_vaddr(code), length = qemu_plugin_tb_n_insns(code);
  uint64_t last = qemu_plugin_insn_vaddr(qemu_plugin_tb_get_insn(code, length - 1));
  struct block *block = malloc(sizeof *block);
  *block = (struct block){start, length, 0, 0, length > 1 ? last : 0, newest};
  if (start / PAGE != (start + qemu_plugin_insn_size(qemu_plugin_tb_get_insn(code, 0)) - 1) / PAGE) {
    straddlers = realloc(straddlers, ++straddler_count * sizeof start);
    straddlers[straddler_count - 1] = start;
  }
  newest = block;
  qemu_plugin_register_vcpu_tb_exec_inline(code, ADD, &block->runs, 1);
  for (size_t position = 0; position < block->length; position++)
    qemu_plugin_register_vcpu_mem_inline(qemu_plugin_tb_get_insn(code, position), ANY_ACCESS, ADD, &block->accesses, 1);
}

static void on_end(plugin self, void *argument) {
  for (struct block *each = newest; each; each = each->older)
    fprintf(stderr, "block %" PRIx64 " %" PRIu64 " %" PRIu64 " %" PRIu64 "\n", each->address, true_length(each),
            each->runs, each->accesses);
}

int qemu_plugin_install(plugin self, const void *host, int count, char **arguments) {
  qemu_plugin_register_vcpu_tb_trans_cb(self, on_translation);
  qemu_plugin_register_atexit_cb(self, on_end, NULL);
  return 0;
}
