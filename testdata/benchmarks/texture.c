/* Noise, resampling, block compression and rectangle packing. */
#define STB_PERLIN_IMPLEMENTATION
#define STB_DXT_IMPLEMENTATION
#define STB_RECT_PACK_IMPLEMENTATION
#define STB_IMAGE_RESIZE_IMPLEMENTATION
#include <stdio.h>
#include <string.h>
#include <stb/stb_dxt.h>
#include <stb/stb_image_resize.h>
#include <stb/stb_perlin.h>
#include <stb/stb_rect_pack.h>

enum { SIDE = 64, LARGE = 128, BOXES = 500 };
static unsigned char small[SIDE * SIDE * 4], large[LARGE * LARGE * 4];
static stbrp_rect boxes[BOXES];
static stbrp_node nodes[512];

int main(void) {
  for (int at = 0; at < sizeof small; at++)
    small[at] = 128 + 60 * stb_perlin_fbm_noise3(at / 4 % SIDE / 9.f, at / 4 / SIDE / 7.f, at % 4 * .3f, 2, .5f, 2);
  stbir_resize_uint8(small, SIDE, SIDE, 0, large, LARGE, LARGE, 0, 4);
  unsigned sum = 0;
  for (int at = 0; at < sizeof large; at += 64) {
    unsigned char block[16];
    stb_compress_dxt_block(block, large + at, 1, STB_DXT_HIGHQUAL);
    for (int byte = 0; byte < 16; byte++) sum = sum * 33 + block[byte];
  }
  for (int box = 0; box < BOXES; box++) boxes[box].w = 3 + large[box * 5] % 23, boxes[box].h = 3 + large[box * 7] % 19;
  stbrp_context packer;
  stbrp_init_target(&packer, 512, 512, nodes, 512);
  stbrp_pack_rects(&packer, boxes, BOXES);
  for (int box = 0; box < BOXES; box++) sum = sum * 33 + boxes[box].x + boxes[box].y;
  printf("%x\n", sum);
}
