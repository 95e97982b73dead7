cmake_minimum_required(VERSION 3.16)
project(wordstats C)

add_library(stats STATIC src/text.c src/lengths.c src/initials.c src/repeats.c)
add_executable(wordstats src/main.c)
target_link_libraries(wordstats PRIVATE stats)
install(TARGETS wordstats)

enable_testing()
add_test(NAME sample COMMAND wordstats ${PROJECT_SOURCE_DIR}/sample.txt)
set_tests_properties(sample PROPERTIES PASS_REGULAR_EXPRESSION "most repeated: the")
