# Builds everything with the sanitizers in LULL_SANITIZE.
add_compile_options(-fsanitize=${LULL_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -g)
add_link_options(-fsanitize=${LULL_SANITIZE})

# A sanitizer's runtime must be a program's first library, so the stock interpreter cannot load the
# module. LD_PRELOAD would reach every child of a spec, such as Python; bin/lua5.4 is instead a copy
# of the interpreter that needs the runtime itself.
find_program(PATCHELF patchelf)
if(NOT PATCHELF OR NOT CMAKE_C_COMPILER_ID STREQUAL "GNU")
  return()
endif()

set(interpreter ${PROJECT_BINARY_DIR}/bin/lua5.4)
if(LULL_SANITIZE MATCHES "thread")
  set(runtime libtsan.so)
  add_library(longjmp SHARED ${CMAKE_CURRENT_LIST_DIR}/longjmp.c)
  link_libraries(-Wl,--no-as-needed longjmp)
  set(add_longjmp COMMAND ${PATCHELF} --add-needed $<TARGET_FILE:longjmp> ${interpreter})
elseif(LULL_SANITIZE MATCHES "address")
  set(runtime libasan.so)
else()
  set(runtime libubsan.so)
endif()
execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=${runtime}
                OUTPUT_VARIABLE runtime OUTPUT_STRIP_TRAILING_WHITESPACE)
add_custom_command(
  OUTPUT ${interpreter}
  COMMAND ${CMAKE_COMMAND} -E copy ${LUA_PROGRAM} ${interpreter}
  ${add_longjmp}
  COMMAND ${PATCHELF} --add-needed ${runtime} ${interpreter}
  DEPENDS ${LUA_PROGRAM}
  VERBATIM)
add_custom_target(sanitized_interpreter ALL DEPENDS ${interpreter})
