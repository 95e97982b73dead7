#pragma once

#include <stddef.h>

struct text {
  char **words;
  size_t count;
};

/* Cuts `content` into lower-case words, in place. */
struct text text_split(char *content);
size_t text_count(const struct text *text);
const char *text_word(const struct text *text, size_t index);

void print_lengths(const struct text *text);
void print_initials(const struct text *text);
void print_repeats(const struct text *text);
