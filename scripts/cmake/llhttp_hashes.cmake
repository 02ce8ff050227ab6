# Refuses sources of llhttp other than those of version 8.1.0 in Debian 12's node-llhttp. The hashes
# are of the files that are compiled, so a package that changes only in other ways still passes.
set(known_files
    "d10cbae21267c5d08e0dac01c8584c799b50be7dddd0a0f3193d110922981c38 include/llhttp/llhttp.h"
    "6e5a4528cd67bb79c3b1c1e08bb8b4d9beeac4775877098d28be0a8f0d000897 llhttp/api.c"
    "c55eda50972fb150c093d54ba4a92921906f1f51ee60a6b1e0d13f5b9877f539 llhttp/http.c"
    "af384dc4a9e83b4b2ef8a658117a42afa1ee1585344563818ac730604e150f5f llhttp/llhttp.c")

set(llhttp_share ${LULL_LLHTTP_DIR}/usr/share)
file(GLOB_RECURSE llhttp_files CONFIGURE_DEPENDS RELATIVE ${llhttp_share}
     ${llhttp_share}/llhttp/*.c ${llhttp_share}/llhttp/*.h ${llhttp_share}/include/llhttp/*)
set(llhttp_faults "")
foreach(file IN LISTS llhttp_files)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${llhttp_share}/${file})
  file(SHA256 ${llhttp_share}/${file} hash)
  if(NOT "${hash} ${file}" IN_LIST known_files)
    string(APPEND llhttp_faults "  ${file} has the unknown SHA-256 ${hash}\n")
  endif()
endforeach()
foreach(known IN LISTS known_files)
  string(REGEX REPLACE ".* " "" file ${known})
  if(NOT file IN_LIST llhttp_files)
    string(APPEND llhttp_faults "  ${file} is missing\n")
  endif()
endforeach()
if(llhttp_faults)
  message(FATAL_ERROR "Refusing to compile llhttp, whose sources are not the known ones:\n"
          "${llhttp_faults}"
          "Delete ${LULL_LLHTTP_DIR}, and scripts/setup.sh fetches them again. If Debian has "
          "changed them, read the change and then update ${CMAKE_CURRENT_LIST_FILE}.")
endif()
