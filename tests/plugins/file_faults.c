/* Preloaded into the command, it makes chosen file-system calls go wrong. The environment says which and how:
 *
 *   FAULT_FOLDER    counting starts when a path in it is first opened, which is after the plugins have loaded
 *   FAULT_CALLS     the calls that count, each between spaces: " pwrite fsync "
 *   FAULT_AT        the number of the one that goes wrong, from 1
 *   FAULT_EVERY     if not 0, so does every so-manieth one after it
 *   FAULT_SIGNAL    if not 0, is raised before the call
 *   FAULT_ERROR     if not 0, the call fails with this errno. With neither, a read or write moves half its bytes
 *   FAULT_PLAIN     if not 0, renameat2 takes no flags, as on NFS
 *   FAULT_NO_LINKS  if not 0, neither hard nor symbolic links can be made, as on exFAT
 *
 * The first fault is announced on standard error as "fault: CALL". Syncs are skipped, to save time. */
#undef _FORTIFY_SOURCE
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier) */

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define REAL(function) ((__typeof__(&(function)))dlsym(RTLD_NEXT, #function))

static atomic_bool is_counting;
static atomic_long call_count;

static int number(const char* variable) {
  const char* text = getenv(variable);
  return text ? (int)strtol(text, NULL, 10) : 0;
}

static bool is_due(const char* call) {
  const char* listed = getenv("FAULT_CALLS");
  if (!is_counting || !listed) return false;
  char word[32];
  (void)snprintf(word, sizeof word, " %s ", call);
  if (!strstr(listed, word)) return false;
  const long past = ++call_count - number("FAULT_AT");
  const int every = number("FAULT_EVERY");
  if (past == 0) (void)fprintf(stderr, "fault: %s\n", call);
  return past == 0 || (past > 0 && every > 0 && past % every == 0);
}

/* `size` is NULL unless the call reads or writes. */
static bool fails(const char* call, size_t* size) {
  if (!is_due(call)) return false;
  const int signal_number = number("FAULT_SIGNAL");
  const int error = number("FAULT_ERROR");
  if (signal_number != 0) kill(getpid(), signal_number);
  if (signal_number == 0 && error == 0 && size) *size -= *size / 2;
  errno = error;
  return error != 0;
}

int open(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = (flags & O_CREAT) != 0 ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  const char* folder = getenv("FAULT_FOLDER");
  if (folder && strncmp(path, folder, strlen(folder)) == 0) is_counting = true;
  return fails((flags & O_CREAT) != 0 ? "creat" : "open", NULL) ? -1 : REAL(open)(path, flags, mode);
}

/* The descriptor is gone even if close fails. */
int close(int file) {
  const int result = REAL(close)(file);
  return fails("close", NULL) ? -1 : result;
}

ssize_t read(int file, void* buffer, size_t size) { return fails("read", &size) ? -1 : REAL(read)(file, buffer, size); }

ssize_t write(int file, const void* bytes, size_t size) {
  return fails("write", &size) ? -1 : REAL(write)(file, bytes, size);
}

ssize_t pread(int file, void* buffer, size_t size, off_t offset) {
  return fails("pread", &size) ? -1 : REAL(pread)(file, buffer, size, offset);
}

ssize_t pwrite(int file, const void* bytes, size_t size, off_t offset) {
  return fails("pwrite", &size) ? -1 : REAL(pwrite)(file, bytes, size, offset);
}

int fallocate(int file, int mode, off_t offset, off_t size) {
  return fails("fallocate", NULL) ? -1 : REAL(fallocate)(file, mode, offset, size);
}

int fsync(int file) {
  (void)file;
  return fails("fsync", NULL) ? -1 : 0;
}

int flock(int file, int operation) { return fails("flock", NULL) ? -1 : REAL(flock)(file, operation); }
int mkdir(const char* path, mode_t mode) { return fails("mkdir", NULL) ? -1 : REAL(mkdir)(path, mode); }
int chmod(const char* path, mode_t mode) { return fails("chmod", NULL) ? -1 : REAL(chmod)(path, mode); }
int unlink(const char* path) { return fails("unlink", NULL) ? -1 : REAL(unlink)(path); }
int remove(const char* path) { return fails("remove", NULL) ? -1 : REAL(remove)(path); }

int unlinkat(int folder, const char* path, int flags) {
  return fails("unlinkat", NULL) ? -1 : REAL(unlinkat)(folder, path, flags);
}

int nanosleep(const struct timespec* time, struct timespec* left) {
  return fails("nanosleep", NULL) ? -1 : REAL(nanosleep)(time, left);
}

static bool link_fails(const char* call) {
  if (number("FAULT_NO_LINKS") == 0) return fails(call, NULL);
  errno = EPERM;
  return true;
}

int symlink(const char* target, const char* path) { return link_fails("symlink") ? -1 : REAL(symlink)(target, path); }

int linkat(int from_folder, const char* from, int to_folder, const char* to, int flags) {
  return link_fails("linkat") ? -1 : REAL(linkat)(from_folder, from, to_folder, to, flags);
}

int renameat2(int from_folder, const char* from, int to_folder, const char* to, unsigned flags) {
  if (flags != 0 && number("FAULT_PLAIN") != 0) {
    errno = EINVAL;
    return -1;
  }
  return fails("renameat2", NULL) ? -1 : REAL(renameat2)(from_folder, from, to_folder, to, flags);
}
