/* Records its arguments. */
#include "recorder.h"

#include <stdlib.h>

int main(int argc, char **argv) {
  for (int i = 1; i < argc; i++)
    if (recorder_add(atoll(argv[i])) != 0) return 1;
  return recorder_flush() != 0;
}
