/* render BORDER TEXT FILE */
#include <stdio.h>
#include <string.h>

static void rule(FILE *file, char border, size_t width) {
  while (width--) fputc(border, file);
  fputc('\n', file);
}

int main(int argc, char **argv) {
  FILE *file = argc == 4 ? fopen(argv[3], "w") : NULL;
  if (!file) return 1;
  char border = argv[1][0];
  rule(file, border, strlen(argv[2]) + 4);
  fprintf(file, "%c %s %c\n", border, argv[2], border);
  rule(file, border, strlen(argv[2]) + 4);
  return fclose(file) != 0;
}
