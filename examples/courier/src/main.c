#include <courier.h>
#include <stdio.h>

int main(int argc, char **argv) {
  struct courier_receipt receipt;
  if (argc != 3) {
    fputs("usage: courier URL LOG\n", stderr);
    return 2;
  }
  if (courier_fetch(argv[1], argv[2], &receipt)) {
    fprintf(stderr, "courier: %s\n", receipt.error);
    return 1;
  }
  printf("%zu bytes, hash %llx, seen %d\n", receipt.size, receipt.hash, receipt.times_seen);
}
