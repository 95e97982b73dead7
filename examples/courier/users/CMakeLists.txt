cmake_minimum_required(VERSION 3.16)
project(user C)

find_package(Courier 1.2 CONFIG REQUIRED)
add_executable(user ../src/main.c)
target_link_libraries(user Courier::courier)
