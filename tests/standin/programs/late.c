// A library whose exit handler launches a kernel, long after Python has finalised.
#include <stdlib.h>

static int (*launch)(void*, int, int, int, int, int, int, int, void*, void**, void*);
static void* kernel;
static long words[3];

static void last(void) {
  void* parameters[] = {words, words + 1, words + 2};
  launch(kernel, 1, 1, 1, 32, 1, 1, 0, NULL, parameters, NULL);
}

void launch_at_exit(void* function, void* handle, long cell) { launch = function, kernel = handle, words[0] = cell, atexit(last); }
