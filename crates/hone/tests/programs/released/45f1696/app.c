__attribute__((noinline)) unsigned churn(unsigned n) {
  unsigned sum = 1;
  while (n--) sum = n % 7 ? sum * 31 + n : sum ^ sum >> 3;
  return sum;
}
int main(int count, char **words) { return churn(count * 3000000) == 0; }
