#include "stats.h"

#include <stdio.h>
#include <string.h>

__attribute__((noinline)) void print_repeats(const struct text *text) {
  size_t best = 0, most = 0;
  for (size_t i = 0; i < text_count(text); i++) {
    size_t times = 0;
    for (size_t j = i; j < text_count(text); j++) times += !strcmp(text_word(text, i), text_word(text, j));
    if (times > most) best = i, most = times;
  }
  printf("most repeated: %s\n", text_word(text, best));
}
