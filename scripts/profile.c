/* A QEMU plugin. When the guest ends, it prints one line for each translated block on standard error:
   "block", its address, its length in instructions, how often it ran, and its memory accesses. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* Version 1 of the plugin interface, for which Debian has no header. */
typedef uint64_t plugin;
enum { ANY_ACCESS = 3, ADD = 0 };
size_t qemu_plugin_tb_n_insns(const void *code);
uint64_t qemu_plugin_tb_vaddr(const void *code);
void *qemu_plugin_tb_get_insn(const void *code, size_t position);
void qemu_plugin_register_vcpu_tb_exec_inline(void *code, int operation, void *counter, uint64_t step);
void qemu_plugin_register_vcpu_mem_inline(void *instruction, int access, int operation, void *counter, uint64_t step);
void qemu_plugin_register_vcpu_tb_trans_cb(plugin self, void (*)(plugin, void *));
void qemu_plugin_register_atexit_cb(plugin self, void (*)(plugin, void *), void *argument);
int qemu_plugin_version = 1;

static struct block {
  uint64_t address, length, runs, accesses;
  struct block *older;
} *newest;

static void on_translation(plugin self, void *code) {
  struct block *block = malloc(sizeof *block);
  *block = (struct block){qemu_plugin_tb_vaddr(code), qemu_plugin_tb_n_insns(code), 0, 0, newest};
  newest = block;
  qemu_plugin_register_vcpu_tb_exec_inline(code, ADD, &block->runs, 1);
  for (size_t position = 0; position < block->length; position++)
    qemu_plugin_register_vcpu_mem_inline(qemu_plugin_tb_get_insn(code, position), ANY_ACCESS, ADD, &block->accesses, 1);
}

static void on_end(plugin self, void *argument) {
  for (struct block *each = newest; each; each = each->older)
    fprintf(stderr, "block %" PRIx64 " %" PRIu64 " %" PRIu64 " %" PRIu64 "\n", each->address, each->length, each->runs,
            each->accesses);
}

int qemu_plugin_install(plugin self, const void *host, int count, char **arguments) {
  qemu_plugin_register_vcpu_tb_trans_cb(self, on_translation);
  qemu_plugin_register_atexit_cb(self, on_end, NULL);
  return 0;
}
