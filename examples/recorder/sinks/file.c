#include "settings.h"
#include "sink.h"

#include <stdio.h>

int sink_write(const char *line) {
  FILE *file = fopen(FILE_PATH, "a");
  if (!file) return -1;
  int written = fprintf(file, "%s\n", line);
  return fclose(file) == 0 && written > 0 ? 0 : -1;
}
