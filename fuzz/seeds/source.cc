struct Shape {
  virtual int area(int scale);
  int sides[2];
};
template <class T> T twice(T x) { return x + x; }
__attribute__((weak)) int Shape::area(int scale) {
  static const char *names[] = {"one", "two"};
  try {
    for (int side : sides) scale += twice(area(side));
  } catch (int) {
    asm("" : "+r"(scale));
  }
  return names[scale & 1][0];
}
