#include "stats.h"

#include <stdio.h>
#include <string.h>

__attribute__((noinline)) void print_lengths(const struct text *text) {
  size_t letters = 0;
  for (size_t i = 0; i < text_count(text); i++) letters += strlen(text_word(text, i));
  printf("mean length: %.2f\n", (double)letters / (double)text_count(text));
}
