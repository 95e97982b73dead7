#pragma once

/* Returns zero, or -1. */
int sink_write(const char *line);
