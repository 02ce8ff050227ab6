cmake_minimum_required(VERSION 3.18)
project(lull VERSION 0.1.0 DESCRIPTION "An async runtime for Lua 5.4" LANGUAGES C)

option(LULL_WERROR "Treat warnings as errors" OFF)
option(LULL_LTO "Optimise a release build at link time" ON)
option(LULL_STATIC_LUA "Link the command with Lua's static library, if there is one" ON)
option(LULL_PORTABLE_ALARM "Wake on libuv's timer, as on systems without timerfd" OFF)
option(LULL_FUZZ "Build each spec/fuzz/NAME.c as the libFuzzer target fuzz_NAME; needs clang" OFF)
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

add_compile_options(-Wall -Wextra -fno-plt $<$<BOOL:${LULL_WERROR}>:-Werror>)
add_compile_definitions(_GNU_SOURCE LULL_VERSION="${PROJECT_VERSION}"
                        $<$<BOOL:${LULL_PORTABLE_ALARM}>:LULL_PORTABLE_ALARM>)
include_directories(${PROJECT_SOURCE_DIR})
include_directories(SYSTEM ${LUA_INCLUDE_DIRS} ${UV_INCLUDE_DIRS})
if(LULL_LTO)
  include(CheckIPOSupported)
  check_ipo_supported(RESULT CMAKE_INTERPROCEDURAL_OPTIMIZATION_RELEASE)
  # With more partitions, GCC warns wherever `make` is not installed.
  add_link_options($<$<C_COMPILER_ID:GNU>:-flto-partition=one>)
endif()
if(LULL_SANITIZE)
  include(scripts/cmake/sanitizers.cmake)
endif()
if(LULL_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()

# These libraries are loaded on first use, so only their headers are needed here.
set(loaded_packages lua5.4)
function(lull_optional flag module feature package loaded_package)
  pkg_check_modules(${flag} QUIET ${module})
  if(${flag}_FOUND)
    add_compile_definitions(LULL_HAVE_${flag})
    include_directories(SYSTEM ${${flag}_INCLUDE_DIRS})
    set(loaded_packages ${loaded_packages} ${loaded_package} PARENT_SCOPE)
  else()
    message(STATUS "Leaving out ${feature}: install ${package} to build it")
  endif()
endfunction()
lull_optional(OPENSSL openssl>=3 "TLS" libssl-dev libssl3)
lull_optional(CURL libcurl>=7.87 "the HTTP client" libcurl4-openssl-dev libcurl4)
lull_optional(ZLIB zlib "gzip in the HTTP client" zlib1g-dev zlib1g)
lull_optional(BROTLI libbrotlidec "Brotli in the HTTP client" libbrotli-dev libbrotli1)
lull_optional(ZSTD libzstd "Zstandard in the HTTP client" libzstd-dev libzstd1)
lull_optional(SQLITE sqlite3 "lull.sqlite" libsqlite3-dev libsqlite3-0)
lull_optional(EDIT libedit "line editing" libedit-dev libedit2)

# The package of hiredis is named after the version of its interface, which only its header gives.
pkg_check_modules(HIREDIS QUIET hiredis)
if(HIREDIS_FOUND)
  find_file(HIREDIS_HEADER hiredis/hiredis.h HINTS ${HIREDIS_INCLUDEDIR} REQUIRED)
  file(STRINGS ${HIREDIS_HEADER} hiredis_abi REGEX "define HIREDIS_SONAME")
  string(REGEX MATCH "[0-9.]+" hiredis_abi "${hiredis_abi}")
endif()
lull_optional(HIREDIS hiredis "lull.redis" libhiredis-dev libhiredis${hiredis_abi})

file(GLOB_RECURSE lua_sources CONFIGURE_DEPENDS bindings/lull/*.lua)
file(GLOB_RECURSE lua_types CONFIGURE_DEPENDS bindings/types/*.lua)
add_custom_command(
  OUTPUT embedded.c
  COMMAND ${LUA_PROGRAM} scripts/embed.lua ${PROJECT_BINARY_DIR}/embedded.c
          ${PROJECT_SOURCE_DIR}/bindings/lull ${lua_sources}
  DEPENDS scripts/embed.lua scripts/help.lua scripts/annotations.lua ${lua_sources} ${lua_types}
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
  VERBATIM)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS runtime/*.c bindings/core/*.c bindings/workers/*.c
     bindings/io/*.c)
add_library(lull_objects OBJECT ${sources} bindings/modules.c embedded.c)
target_link_libraries(lull_objects PUBLIC PkgConfig::UV Threads::Threads ${CMAKE_DL_LIBS} m)

include(scripts/cmake/json.cmake)

# wslay is loaded on first use too. Debian gives it no file for pkg-config.
find_package(wslay QUIET CONFIG)
if(wslay_FOUND)
  set(websocket_sources ${sources})
  list(FILTER websocket_sources INCLUDE REGEX "/bindings/io/websocket/")
  set_property(SOURCE ${websocket_sources} APPEND PROPERTY COMPILE_DEFINITIONS LULL_HAVE_WSLAY)
  list(APPEND loaded_packages libwslay1)
else()
  message(STATUS "Leaving out lull.websocket: install libwslay-dev to build it")
endif()

# llhttp: the system's library, or the C sources of Debian's node-llhttp unpacked in LULL_LLHTTP_DIR.
set(LULL_LLHTTP_DIR ${PROJECT_BINARY_DIR}/llhttp CACHE PATH "Where node-llhttp is unpacked")
pkg_check_modules(LLHTTP QUIET IMPORTED_TARGET libllhttp)
file(GLOB llhttp_sources CONFIGURE_DEPENDS ${LULL_LLHTTP_DIR}/usr/share/llhttp/*.c)
if(LLHTTP_FOUND)
  add_library(llhttp ALIAS PkgConfig::LLHTTP)
elseif(llhttp_sources)
  include(scripts/cmake/llhttp_hashes.cmake)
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

# The library takes Lua from the program that loads it. It is never unloaded, because a thread that
# was abandoned may still be running its code.
set(exports ${PROJECT_SOURCE_DIR}/scripts/cmake/exports.map)
add_library(lull_library SHARED)
target_link_libraries(lull_library PRIVATE lull_objects)
target_link_options(lull_library PRIVATE LINKER:-z,nodelete -Xlinker --version-script=${exports})
set_target_properties(lull_library PROPERTIES OUTPUT_NAME lull LINK_DEPENDS ${exports}
                      VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})

# The module is the same file, under the name that `require` looks for.
add_custom_command(
  OUTPUT lull.so
  COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_FILE:lull_library> lull.so
  DEPENDS lull_library
  VERBATIM)
add_custom_target(lull_module ALL DEPENDS lull.so)

# The command exports the C API too, for the modules that it loads.
file(GLOB cli_sources CONFIGURE_DEPENDS bindings/cli/*.c)
add_executable(lull ${cli_sources})
target_link_libraries(lull PRIVATE lull_objects)
set_target_properties(lull PROPERTIES ENABLE_EXPORTS ON)

# Like lua5.4 itself, the command holds Lua: a call into a shared library costs more than most of
# Lua's API functions do.
list(GET LUA_LIBRARIES 0 lua_name)
find_library(LUA_ARCHIVE lib${lua_name}.a HINTS ${LUA_LIBRARY_DIRS})
if(LULL_STATIC_LUA AND LUA_ARCHIVE AND NOT LULL_SANITIZE)
  target_link_libraries(lull PRIVATE -Wl,--whole-archive ${LUA_ARCHIVE} -Wl,--no-whole-archive m)
  include(scripts/cmake/long_jump.cmake)
else()
  target_link_libraries(lull PRIVATE PkgConfig::LUA)
endif()

if(LULL_FUZZ)
  file(GLOB fuzz_sources CONFIGURE_DEPENDS spec/fuzz/*.c)
  foreach(source IN LISTS fuzz_sources)
    get_filename_component(name ${source} NAME_WE)
    add_executable(fuzz_${name} ${source})
    target_link_libraries(fuzz_${name} PRIVATE lull_objects PkgConfig::LUA -fsanitize=fuzzer)
  endforeach()
endif()

include(scripts/cmake/install.cmake)
