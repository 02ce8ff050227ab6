/* A fortified Lua raises and yields through __longjmp_chk, which ThreadSanitizer does not watch, so
 * its record of the stack would grow until it overflowed. This sends those jumps through longjmp.
 */
#undef _FORTIFY_SOURCE
#include <setjmp.h>

__attribute__((visibility("default"))) void __longjmp_chk(jmp_buf target, int value) {
  longjmp(target, value);
}
