#pragma once
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

struct courier_receipt {
  size_t size;
  unsigned long long hash;
  /* How often the log has this content, this time included. */
  int times_seen;
  char error[256];
};

/* Downloads `url`, and logs it in the database at `log`. Returns 0, or else fills `error`. */
int courier_fetch(const char *url, const char *log, struct courier_receipt *receipt);

#ifdef __cplusplus
}
#endif
