/* Reachability in a maze whose walls move, and a band-limited oscillator. */
#define STB_CONNECTED_COMPONENTS_IMPLEMENTATION
#define STB_HEXWAVE_IMPLEMENTATION
#define STBCC_GRID_COUNT_X_LOG2 8
#define STBCC_GRID_COUNT_Y_LOG2 8
#include <stb/stb_connected_components.h>
#include <stb/stb_hexwave.h>
#include <stdio.h>
#include <stdlib.h>

enum { SIDE = 256, SAMPLES = 2048 };
static unsigned char walls[SIDE * SIDE];
static float sound[SAMPLES];

static unsigned draw(unsigned bound) {
  static unsigned state = 1;
  return ((state = state * 1664525 + 1013904223) >> 12) % bound;
}

int main(void) {
  for (int at = 0; at < sizeof walls; at++) walls[at] = draw(100) < 38;
  stbcc_grid *grid = malloc(stbcc_grid_sizeof());
  stbcc_init_grid(grid, walls, SIDE, SIDE);
  int joined = 0;
  for (int step = 0; step < 200; step++) {
    int x = draw(SIDE), y = draw(SIDE);
    stbcc_update_grid(grid, x, y, step % 2);
    joined += stbcc_query_grid_node_connection(grid, x, y, y, x);
  }
  hexwave_init(32, 16, 0);
  HexWave wave;
  hexwave_create(&wave, 1, .3f, .5f, .1f);
  double energy = 0;
  for (int note = 1; note < 60; note++) {
    hexwave_generate_samples(sound, SAMPLES, &wave, note / 1500.f);
    for (int at = 0; at < SAMPLES; at++) energy += sound[at] * sound[at];
  }
  printf("%d %.0f\n", joined, energy);
}
