#include "stats.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Every other module imports these two, so lld's cache ties them all to this whole file. */
size_t text_count(const struct text *text) { return text->count; }
const char *text_word(const struct text *text, size_t index) { return text->words[index]; }

/* Stands for any function that is too large to be imported. */
__attribute__((noinline)) struct text text_split(char *content) {
  const char *joiners = "";
  struct text text = {calloc(strlen(content) / 2 + 1, sizeof(char *)), 0};
  if (!text.words) {
    perror("wordstats");
    exit(1);
  }
  int in_word = 0;
  for (char *at = content; *at; at++) {
    int belongs = isalnum((unsigned char)*at) || (in_word && strchr(joiners, *at));
    if (belongs && !in_word) text.words[text.count++] = at;
    *at = belongs ? (char)tolower((unsigned char)*at) : '\0';
    in_word = belongs;
  }
  return text;
}
