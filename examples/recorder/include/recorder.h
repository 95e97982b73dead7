#pragma once

#include <stdint.h>

/* Each returns zero, or -1 if a record could not be written. */
int recorder_add(int64_t sample);
int recorder_flush(void);
