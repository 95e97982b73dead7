# Goes at the top of SQLite's sources, once `make sqlite3.c` has run there.
cmake_minimum_required(VERSION 3.20)
project(sqlite C)
add_executable(sqlite driver.c sqlite3.c test/speedtest1.c)
set_source_files_properties(test/speedtest1.c PROPERTIES COMPILE_DEFINITIONS main=speedtest1_main)
target_include_directories(sqlite PRIVATE .)
target_link_libraries(sqlite m)
