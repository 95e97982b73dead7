#include "recorder.h"

#include "record.pb-c.h"
#include "settings.h"
#include "sink.h"

#include <stdio.h>
#include <stdlib.h>
#ifdef HAS_CRC32
#include <zlib.h>
#endif
#ifdef HAS_CRC64
#include <lzma.h>
#endif

static int64_t samples[BATCH];
static size_t count, seen;

#ifdef SORTS
static int compare(const void *a, const void *b) {
  return (*(const int64_t *)a > *(const int64_t *)b) - (*(const int64_t *)a < *(const int64_t *)b);
}
#endif

int recorder_flush(void) {
  if (count == 0) return 0;
#ifdef SORTS
  qsort(samples, count, sizeof *samples, compare);
#endif
  Record record = RECORD__INIT;
  record.site = SITE;
  record.unit = UNIT;
  record.samples = samples;
  record.n_samples = count;
  /* A number takes at most ten bytes, and each field as many besides. */
  uint8_t packed[sizeof SITE + sizeof UNIT + 10 * (BATCH + 3)];
  size_t size = record__pack(&record, packed);
#ifdef CHECKS
  Record *again = record__unpack(NULL, size, packed);
  if (!again || again->n_samples != count) abort();
  record__free_unpacked(again, NULL);
#endif
  char line[sizeof SITE + 160];
  char *end = line + sprintf(line, "%s: %zu samples from %lld " UNIT, SITE, count, (long long)samples[0]);
#ifdef HAS_CRC32
  end += sprintf(end, ", crc32 %08lx", crc32(0, packed, size));
#endif
#ifdef HAS_CRC64
  end += sprintf(end, ", crc64 %016llx", (unsigned long long)lzma_crc64(packed, size, 0));
#endif
  sprintf(end, ", %zu bytes", size);
  count = 0;
  return sink_write(line);
}

int recorder_add(int64_t sample) {
  if (sample < FLOOR || seen++ % EVERY != 0) return 0;
  samples[count++] = sample < CEILING ? sample : CEILING;
  return count == BATCH ? recorder_flush() : 0;
}
