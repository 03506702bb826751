/* A font rasteriser fills an atlas, and lays out a line with kerning. */
#define STB_TRUETYPE_IMPLEMENTATION
#include <stb/stb_truetype.h>
#include <stdio.h>

enum { SIDE = 512, FIRST = 33, COUNT = 94 };
static unsigned char file[1 << 20], atlas[SIDE * SIDE];

int main(void) {
  fread(file, 1, sizeof file, fopen("/usr/share/fonts/truetype/dejavu/DejaVuSerif.ttf", "rb"));
  unsigned sum = 0;
  for (float height = 11; height < 40; height *= 1.5f) {
    stbtt_pack_context packer;
    stbtt_packedchar places[COUNT];
    stbtt_PackBegin(&packer, atlas, SIDE, SIDE, 0, 1, 0);
    stbtt_PackSetOversampling(&packer, 2, 1);
    stbtt_PackFontRange(&packer, file, 0, height, FIRST, COUNT, places);
    stbtt_PackEnd(&packer);
    for (int at = 0; at < sizeof atlas; at += 7) sum = sum * 31 + atlas[at];
  }
  stbtt_fontinfo font;
  stbtt_InitFont(&font, file, 0);
  for (int left = 'A'; left <= 'z'; left++)
    for (int right = 'a'; right <= 'z'; right++) sum += stbtt_GetCodepointKernAdvance(&font, left, right);
  printf("%x\n", sum);
}
