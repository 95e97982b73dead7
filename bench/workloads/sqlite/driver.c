/* One program for both of SQLite's workloads, so that BOLT sees the program that is measured.
 *
 *   sqlite speedtest ARG...   SQLite's own test/speedtest1.c
 *   sqlite sql FILE           runs FILE on a database in memory, and prints a hash of all rows
 */
#include <stdio.h>
#include <string.h>

#include "sqlite3.h"

int speedtest1_main(int argc, char **argv);

static int add_row(void *context, int columns, char **values, char **names) {
  unsigned long *hash = context;
  (void)names;
  for (int column = 0; column < columns; column++)
    for (const char *next = values[column] ? values[column] : ""; *next; next++)
      *hash = *hash * 131 + (unsigned char)*next;
  return 0;
}

int main(int argc, char **argv) {
  if (argc > 1 && strcmp(argv[1], "speedtest") == 0) return speedtest1_main(argc - 1, argv + 1);

  static char script[1 << 20];
  FILE *file = argc == 3 ? fopen(argv[2], "r") : NULL;
  if (!file || !fread(script, 1, sizeof script - 1, file)) {
    fputs("usage: sqlite speedtest ARG... | sqlite sql FILE\n", stderr);
    return 2;
  }
  sqlite3 *database;
  unsigned long hash = 0;
  if (sqlite3_open(":memory:", &database) || sqlite3_exec(database, script, add_row, &hash, NULL)) {
    fprintf(stderr, "%s\n", sqlite3_errmsg(database));
    return 1;
  }
  printf("%lx\n", hash);
  return sqlite3_close(database);
}
