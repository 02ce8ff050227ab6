# Gives the Lua in the command a quicker setjmp and longjmp, where runtime/platform/long_jump.S
# suits the processor and the compiler asks for no shadow stack. Elsewhere it keeps the C library's.
include(CheckCSourceCompiles)
check_c_source_compiles("
  #if !defined __x86_64__ || !defined __LP64__ || defined __CET__
  #error
  #endif
  int main(void) { return 0; }" LULL_OWN_LONG_JUMP)
if(LULL_OWN_LONG_JUMP)
  enable_language(ASM)
  target_sources(lull PRIVATE runtime/platform/long_jump.S)
  foreach(name setjmp _setjmp longjmp _longjmp __longjmp_chk)
    target_link_options(lull PRIVATE LINKER:--wrap=${name})
  endforeach()
endif()
