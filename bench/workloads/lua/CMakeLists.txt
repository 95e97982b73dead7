# Goes at the top of Lua's sources.
cmake_minimum_required(VERSION 3.20)
project(lua C)
file(GLOB sources src/*.c)
list(FILTER sources EXCLUDE REGEX "/luac\\.c$")
add_executable(lua ${sources})
target_compile_definitions(lua PRIVATE LUA_USE_POSIX)
target_link_libraries(lua m)
