#include <courier.h>
#include <cstdio>
#include <curl/curl.h>
#include <fnv.h>
#include <memory>
#include <stdexcept>
import courier.log;

static size_t receive(char *data, size_t, size_t size, courier_receipt *receipt) {
  receipt->hash = fnv_add(receipt->hash, data, size);
  receipt->size += size;
  return size;
}

static void download(const char *url, courier_receipt *receipt) {
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> curl(curl_easy_init(), curl_easy_cleanup);
  curl_easy_setopt(curl.get(), CURLOPT_URL, url);
  curl_easy_setopt(curl.get(), CURLOPT_FAILONERROR, 1L);
  curl_easy_setopt(curl.get(), CURLOPT_WRITEFUNCTION, receive);
  curl_easy_setopt(curl.get(), CURLOPT_WRITEDATA, receipt);
  if (CURLcode code = curl_easy_perform(curl.get()))
    throw std::runtime_error(curl_easy_strerror(code));
}

int courier_fetch(const char *url, const char *log, courier_receipt *receipt) try {
  *receipt = {0, FNV_START, 0, ""};
  download(url, receipt);
  receipt->times_seen = Log(log).add(url, receipt->hash);
  return 0;
} catch (const std::exception &error) {
  std::snprintf(receipt->error, sizeof receipt->error, "%s", error.what());
  return 1;
}
