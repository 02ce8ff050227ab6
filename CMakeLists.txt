cmake_minimum_required(VERSION 3.18)
project(lull VERSION 0.1.0 DESCRIPTION "An async runtime for Lua 5.4" LANGUAGES C)

option(LULL_WERROR "Treat warnings as errors" OFF)
set(LULL_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_search_module(LUA REQUIRED IMPORTED_TARGET lua5.4 lua-5.4 lua54 lua>=5.4)
pkg_check_modules(UV REQUIRED IMPORTED_TARGET libuv>=1.44)
find_program(LUA_PROGRAM NAMES lua5.4 lua54 lua REQUIRED)

add_compile_options(-Wall -Wextra $<$<BOOL:${LULL_WERROR}>:-Werror>)
add_compile_definitions(_GNU_SOURCE LULL_VERSION="${PROJECT_VERSION}")
include_directories(${PROJECT_SOURCE_DIR})
include_directories(SYSTEM ${LUA_INCLUDE_DIRS} ${UV_INCLUDE_DIRS})
if(LULL_SANITIZE)
  add_compile_options(-fsanitize=${LULL_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -g)
  add_link_options(-fsanitize=${LULL_SANITIZE})
endif()

# These libraries are loaded on first use, so only their headers are needed here.
function(lull_optional flag module feature package)
  pkg_check_modules(${flag} QUIET ${module})
  if(${flag}_FOUND)
    add_compile_definitions(LULL_HAVE_${flag})
    include_directories(SYSTEM ${${flag}_INCLUDE_DIRS})
  else()
    message(STATUS "Leaving out ${feature}: install ${package} to build it")
  endif()
endfunction()
lull_optional(OPENSSL openssl>=3 "TLS" libssl-dev)
lull_optional(CURL libcurl "the HTTP client" libcurl4-openssl-dev)
lull_optional(SQLITE sqlite3 "lull.sqlite" libsqlite3-dev)
lull_optional(EDIT libedit "line editing" libedit-dev)

file(GLOB_RECURSE lua_sources CONFIGURE_DEPENDS bindings/lull/*.lua)
add_custom_command(
  OUTPUT embedded.c
  COMMAND ${LUA_PROGRAM} ${PROJECT_SOURCE_DIR}/scripts/embed.lua embedded.c
          ${PROJECT_SOURCE_DIR}/bindings/lull ${lua_sources}
  DEPENDS scripts/embed.lua ${lua_sources}
  VERBATIM)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS runtime/*.c bindings/core/*.c bindings/io/*.c)
add_library(lull_objects OBJECT ${sources} bindings/modules.c embedded.c)
target_link_libraries(lull_objects PUBLIC PkgConfig::UV Threads::Threads ${CMAKE_DL_LIBS} m)

# llhttp: the system's library, or the C sources of Debian's node-llhttp unpacked in LULL_LLHTTP_DIR.
set(LULL_LLHTTP_DIR ${PROJECT_BINARY_DIR}/llhttp CACHE PATH "Where node-llhttp is unpacked")
pkg_check_modules(LLHTTP QUIET IMPORTED_TARGET libllhttp)
file(GLOB llhttp_sources CONFIGURE_DEPENDS ${LULL_LLHTTP_DIR}/usr/share/llhttp/*.c)
if(LLHTTP_FOUND)
  add_library(llhttp ALIAS PkgConfig::LLHTTP)
elseif(llhttp_sources)
  add_library(llhttp STATIC ${llhttp_sources})
  target_include_directories(llhttp SYSTEM PUBLIC ${LULL_LLHTTP_DIR}/usr/share/include/llhttp)
  target_compile_options(llhttp PRIVATE -w)
else()
  message(STATUS "Leaving out the HTTP server: install llhttp to build it")
endif()
if(TARGET llhttp)
  target_link_libraries(lull_objects PUBLIC llhttp)
  target_compile_definitions(lull_objects PUBLIC LULL_HAVE_LLHTTP)
endif()

# The module takes Lua from the program that loads it. It is never unloaded, because a thread that
# was abandoned may still be running its code.
add_library(lull_module MODULE)
target_link_libraries(lull_module PRIVATE lull_objects)
target_link_options(lull_module PRIVATE -Wl,-z,nodelete)
set_target_properties(lull_module PROPERTIES PREFIX "" OUTPUT_NAME lull)

file(GLOB cli_sources CONFIGURE_DEPENDS bindings/cli/*.c)
add_executable(lull ${cli_sources})
target_link_libraries(lull PRIVATE lull_objects PkgConfig::LUA)
