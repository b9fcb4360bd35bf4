#pragma once
#include <cstdio>
#include <cstdlib>

#define CHECK(call)                                      \
  do {                                                   \
    if (int error = (call)) {                            \
      fprintf(stderr, "%s: error %d\n", #call, error);   \
      exit(2);                                           \
    }                                                    \
  } while (0)
