/* An image codec: a picture goes through PNG, JPEG and BMP and back, in memory. */
#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_WRITE_IMPLEMENTATION
#define STBI_NO_SIMD
#include <stb/stb_image.h>
#include <stb/stb_image_write.h>

enum { WIDTH = 160, HEIGHT = 120, CHANNELS = 3 };
static unsigned char picture[HEIGHT][WIDTH][CHANNELS], file[1 << 17];
static int length;

static void append(void *unused, void *bytes, int count) {
  memcpy(file + length, bytes, count);
  length += count;
}

static void read_back(const char *format) {
  int width, height, channels;
  unsigned char *pixels = stbi_load_from_memory(file, length, &width, &height, &channels, 4);
  unsigned sum = 0;
  for (int at = 0; at < width * height * 4; at++) sum = sum * 31 + pixels[at];
  printf("%s: %d bytes, %x\n", format, length, sum);
  stbi_image_free(pixels);
  length = 0;
}

int main(void) {
  for (int y = 0; y < HEIGHT; y++)
    for (int x = 0; x < WIDTH; x++)
      for (int channel = 0; channel < CHANNELS; channel++)
        picture[y][x][channel] = (x * x + y * y) / (40 + 25 * channel) + (x / 16 ^ y / 16) % 2 * 90;
  stbi_write_png_to_func(append, 0, WIDTH, HEIGHT, CHANNELS, picture, sizeof picture[0]);
  read_back("png");
  for (int quality = 40; quality < 100; quality += 55) {
    stbi_write_jpg_to_func(append, 0, WIDTH, HEIGHT, CHANNELS, picture, quality);
    read_back("jpeg");
  }
  stbi_write_bmp_to_func(append, 0, WIDTH, HEIGHT, CHANNELS, picture);
  read_back("bmp");
}
