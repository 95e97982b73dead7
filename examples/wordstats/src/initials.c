#include "stats.h"

#include <stdio.h>

__attribute__((noinline)) void print_initials(const struct text *text) {
  size_t counts[256] = {0};
  unsigned char best = 0;
  for (size_t i = 0; i < text_count(text); i++) {
    unsigned char initial = (unsigned char)text_word(text, i)[0];
    if (++counts[initial] > counts[best]) best = initial;
  }
  printf("commonest initial: %c\n", best);
}
