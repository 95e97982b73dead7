#include "sink.h"

#include <stdio.h>

int sink_write(const char *line) { return puts(line) < 0 ? -1 : 0; }
