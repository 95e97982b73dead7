#include "stats.h"

#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
  static char content[1 << 16];
  FILE *file = argc == 2 ? fopen(argv[1], "r") : NULL;
  if (!file) {
    fputs("usage: wordstats FILE\n", stderr);
    return 2;
  }
  content[fread(content, 1, sizeof content - 1, file)] = '\0';
  fclose(file);

  struct text text = text_split(content);
  printf("words: %zu\n", text_count(&text));
  if (text_count(&text) > 0) {
    print_lengths(&text);
    print_initials(&text);
    print_repeats(&text);
  }
  free(text.words);
}
