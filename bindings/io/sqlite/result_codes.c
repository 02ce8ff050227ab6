#ifdef LULL_HAVE_SQLITE
#include "bindings/io/sqlite/result_codes.h"

#include <sqlite3.h>
#include <stddef.h>

#define CODE(name)                                                                                 \
  { SQLITE_##name, "SQLITE_" #name }

static const struct {
  int status;
  const char *name;
} codes[] = {CODE(ERROR),
             CODE(INTERNAL),
             CODE(PERM),
             CODE(ABORT),
             CODE(BUSY),
             CODE(LOCKED),
             CODE(NOMEM),
             CODE(READONLY),
             CODE(INTERRUPT),
             CODE(IOERR),
             CODE(CORRUPT),
             CODE(NOTFOUND),
             CODE(FULL),
             CODE(CANTOPEN),
             CODE(PROTOCOL),
             CODE(EMPTY),
             CODE(SCHEMA),
             CODE(TOOBIG),
             CODE(CONSTRAINT),
             CODE(MISMATCH),
             CODE(MISUSE),
             CODE(NOLFS),
             CODE(AUTH),
             CODE(FORMAT),
             CODE(RANGE),
             CODE(NOTADB),
             CODE(ERROR_MISSING_COLLSEQ),
             CODE(ERROR_RETRY),
             CODE(ERROR_SNAPSHOT),
             CODE(IOERR_READ),
             CODE(IOERR_SHORT_READ),
             CODE(IOERR_WRITE),
             CODE(IOERR_FSYNC),
             CODE(IOERR_DIR_FSYNC),
             CODE(IOERR_TRUNCATE),
             CODE(IOERR_FSTAT),
             CODE(IOERR_UNLOCK),
             CODE(IOERR_RDLOCK),
             CODE(IOERR_DELETE),
             CODE(IOERR_BLOCKED),
             CODE(IOERR_NOMEM),
             CODE(IOERR_ACCESS),
             CODE(IOERR_CHECKRESERVEDLOCK),
             CODE(IOERR_LOCK),
             CODE(IOERR_CLOSE),
             CODE(IOERR_DIR_CLOSE),
             CODE(IOERR_SHMOPEN),
             CODE(IOERR_SHMSIZE),
             CODE(IOERR_SHMLOCK),
             CODE(IOERR_SHMMAP),
             CODE(IOERR_SEEK),
             CODE(IOERR_DELETE_NOENT),
             CODE(IOERR_MMAP),
             CODE(IOERR_GETTEMPPATH),
             CODE(IOERR_CONVPATH),
             CODE(IOERR_VNODE),
             CODE(IOERR_AUTH),
             CODE(IOERR_BEGIN_ATOMIC),
             CODE(IOERR_COMMIT_ATOMIC),
             CODE(IOERR_ROLLBACK_ATOMIC),
             CODE(IOERR_DATA),
             CODE(IOERR_CORRUPTFS),
             CODE(LOCKED_SHAREDCACHE),
             CODE(LOCKED_VTAB),
             CODE(BUSY_RECOVERY),
             CODE(BUSY_SNAPSHOT),
             CODE(BUSY_TIMEOUT),
             CODE(CANTOPEN_NOTEMPDIR),
             CODE(CANTOPEN_ISDIR),
             CODE(CANTOPEN_FULLPATH),
             CODE(CANTOPEN_CONVPATH),
             CODE(CANTOPEN_DIRTYWAL),
             CODE(CANTOPEN_SYMLINK),
             CODE(CORRUPT_VTAB),
             CODE(CORRUPT_SEQUENCE),
             CODE(CORRUPT_INDEX),
             CODE(READONLY_RECOVERY),
             CODE(READONLY_CANTLOCK),
             CODE(READONLY_ROLLBACK),
             CODE(READONLY_DBMOVED),
             CODE(READONLY_CANTINIT),
             CODE(READONLY_DIRECTORY),
             CODE(ABORT_ROLLBACK),
             CODE(CONSTRAINT_CHECK),
             CODE(CONSTRAINT_COMMITHOOK),
             CODE(CONSTRAINT_FOREIGNKEY),
             CODE(CONSTRAINT_FUNCTION),
             CODE(CONSTRAINT_NOTNULL),
             CODE(CONSTRAINT_PRIMARYKEY),
             CODE(CONSTRAINT_TRIGGER),
             CODE(CONSTRAINT_UNIQUE),
             CODE(CONSTRAINT_VTAB),
             CODE(CONSTRAINT_ROWID),
             CODE(CONSTRAINT_PINNED),
             CODE(CONSTRAINT_DATATYPE),
             CODE(AUTH_USER)};

static const char *find_name(int status, const char *otherwise) {
  for (size_t index = 0; index < sizeof codes / sizeof *codes; index++)
    if (codes[index].status == status) return codes[index].name;
  return otherwise;
}

const char *result_primary_name(int status) { return find_name(status & 0xFF, "SQLITE_ERROR"); }

const char *result_extended_name(int status) {
  return find_name(status, result_primary_name(status));
}
#endif
