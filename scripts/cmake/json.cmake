# lull.json. simdjson is loaded on first use, by the name of the version whose header is here.
#
# The one C++ file goes through the C compiler's driver, which knows it by its ending. So it gets the
# same compiler, sanitizers and link-time optimisation as the rest, and the C++ library is not linked.
pkg_check_modules(SIMDJSON QUIET simdjson>=3)
execute_process(COMMAND ${CMAKE_C_COMPILER} -x c++ -E -include cstddef /dev/null
                RESULT_VARIABLE lacks_cxx OUTPUT_QUIET ERROR_QUIET)
if(NOT SIMDJSON_FOUND OR lacks_cxx)
  message(STATUS "Leaving out lull.json: install libsimdjson-dev and g++ to build it")
  target_sources(lull_objects PRIVATE bindings/json/json.c bindings/json/array.c)
  return()
endif()

list(GET SIMDJSON_LINK_LIBRARIES 0 simdjson_file)
get_filename_component(simdjson_file ${simdjson_file} REALPATH)
string(REGEX REPLACE ".*\\.so\\.([0-9]+).*" "\\1" simdjson_abi ${simdjson_file})
list(APPEND loaded_packages libsimdjson${simdjson_abi})

add_library(json_parser STATIC bindings/json/parser.cpp)
set_source_files_properties(bindings/json/parser.cpp PROPERTIES LANGUAGE C)
set_property(TARGET json_parser PROPERTY C_STANDARD)
target_include_directories(json_parser SYSTEM PRIVATE ${SIMDJSON_INCLUDE_DIRS})
# Two of these keep calls into the libraries out of the file. Without -O2, it would hold the header's
# unused functions; and GCC would guess at a virtual destructor and inline its `operator delete`.
target_compile_options(json_parser PRIVATE -std=c++17 -O2 -fno-exceptions -fno-rtti
                       $<$<C_COMPILER_ID:GNU>:-fno-devirtualize> ${SIMDJSON_CFLAGS_OTHER})
# These two checks of clang's sanitizer need the C++ library.
target_compile_options(json_parser PRIVATE "$<$<C_COMPILER_ID:Clang>:-fno-sanitize=function,vptr>")

file(GLOB json_sources CONFIGURE_DEPENDS bindings/json/*.c)
target_sources(lull_objects PRIVATE ${json_sources})
set_source_files_properties(${json_sources} PROPERTIES COMPILE_DEFINITIONS
                            "LULL_HAVE_SIMDJSON;LULL_SIMDJSON_ABI=\"${simdjson_abi}\"")
target_link_libraries(lull_objects PUBLIC json_parser)
