# What `cmake --install` and `cpack` give. No installed file holds the prefix, so it may move.
include(GNUInstallDirs)
set(LULL_MODULE_DIR lib/lua/5.4 CACHE STRING "Where the Lua module goes, under the prefix")

install(TARGETS lull COMPONENT runtime)
install(FILES docs/lull.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1 COMPONENT runtime)
install(DIRECTORY bindings/types DESTINATION ${CMAKE_INSTALL_DATADIR}/lull COMPONENT runtime)
install(PROGRAMS ${PROJECT_BINARY_DIR}/lull.so DESTINATION ${LULL_MODULE_DIR} COMPONENT runtime)
install(FILES LICENSE RENAME copyright DESTINATION ${CMAKE_INSTALL_DOCDIR} COMPONENT runtime)
if(llhttp_sources AND NOT LLHTTP_FOUND)
  install(FILES ${LULL_LLHTTP_DIR}/usr/share/doc/node-llhttp/copyright RENAME copyright.llhttp
          DESTINATION ${CMAKE_INSTALL_DOCDIR} COMPONENT runtime OPTIONAL)
endif()

file(RELATIVE_PATH pkgconfig_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
string(REGEX REPLACE ">=.*" "" lua_package ${LUA_MODULE_NAME})
configure_file(${CMAKE_CURRENT_LIST_DIR}/lull.pc.in lull.pc @ONLY)
install(TARGETS lull_library LIBRARY COMPONENT embedding)
install(FILES bindings/lull.h TYPE INCLUDE COMPONENT embedding)
install(FILES ${PROJECT_BINARY_DIR}/lull.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig
        COMPONENT embedding)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The lull project" CACHE STRING "The maintainer of the package")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION interpreters)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
    "The lull command, the module for lua5.4, and the library for C hosts. MIT licence.")
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
# dpkg-shlibdeps sees neither what is loaded on first use nor the interpreter that loads the module.
list(JOIN loaded_packages ", " CPACK_DEBIAN_PACKAGE_DEPENDS)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS ca-certificates)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "lua-busted, liblua5.4-dev, libuv1-dev")
include(CPack)
