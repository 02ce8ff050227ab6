#include "runtime/platform/signals.h"

#include <dlfcn.h>
#include <errno.h>
#include <sched.h>
#include <string.h>
#include <time.h>

/* Handlers take no lock: they count themselves in and walk the list. */
static struct {
  pthread_mutex_t lock;
  _Atomic(SignalListener *) first;
  atomic_int handlers_running;
  atomic_int cleaners; /* threads between signals_extend_cleanup and signals_await_cleanup */
  unsigned users[NSIG];
  struct sigaction former[NSIG];
} table = {.lock = PTHREAD_MUTEX_INITIALIZER};

static bool wants(const SignalListener *listener, int number) {
  return sigismember(&listener->wanted, number) == 1;
}

static bool deliver(const siginfo_t *signal, bool to_defaults) {
  bool delivered = false;
  for (SignalListener *listener = table.first; listener != NULL; listener = listener->next) {
    if (listener->is_default != to_defaults || !wants(listener, signal->si_signo)) continue;
    listener->receive(listener, signal);
    delivered = true;
  }
  return delivered;
}

static void on_signal(int number, siginfo_t *signal, void *context) {
  (void)number, (void)context;
  int saved_errno = errno;
  table.handlers_running++;
  if (!deliver(signal, false)) deliver(signal, true);
  table.handlers_running--;
  errno = saved_errno;
}

/* The `lua` command catches SIGINT to stop the main coroutine, which runs no Lua code while a loop
 * does. To respect that handler would be to ignore Ctrl-C. */
static bool is_interpreters(const struct sigaction *action) {
  Dl_info owner;
  return strncmp(program_invocation_short_name, "lua", 3) == 0 &&
         dladdr((void *)action->sa_handler, &owner) != 0 &&
         strcmp(owner.dli_fname, program_invocation_name) == 0;
}

/* The action that the signal would have if nobody listened for it. */
static struct sigaction own_action(int number) {
  struct sigaction action = table.former[number];
  if (table.users[number] == 0) (void)sigaction(number, NULL, &action); /* the number is valid */
  return action;
}

static bool acts_by_default(int number) {
  struct sigaction action = own_action(number);
  return action.sa_handler == SIG_DFL || (number == SIGINT && is_interpreters(&action));
}

bool signals_is_ignored(int number) {
  pthread_mutex_lock(&table.lock);
  bool is_ignored = own_action(number).sa_handler == SIG_IGN;
  pthread_mutex_unlock(&table.lock);
  return is_ignored;
}

static int take(int number) {
  struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_RESTART | SA_SIGINFO};
  sigfillset(&action.sa_mask);
  if (table.users[number] == 0 && sigaction(number, &action, &table.former[number]) != 0)
    return errno;
  table.users[number]++;
  return 0;
}

/* An action that somebody else has set in the meantime stays. */
static void give_back(int number) {
  struct sigaction present;
  if (--table.users[number] > 0 || sigaction(number, NULL, &present) != 0) return;
  if (present.sa_sigaction == on_signal)
    (void)sigaction(number, &table.former[number], NULL); /* it was accepted before */
}

/* Undoes the listening, which has taken the signals below `end`. */
static void withdraw(SignalListener *listener, int end) {
  for (int number = 1; number < end; number++)
    if (wants(listener, number)) give_back(number);
  _Atomic(SignalListener *) *link = &table.first;
  while (*link != listener) link = &(*link)->next;
  *link = listener->next;
  listener->is_listening = false;
  while (table.handlers_running > 0) sched_yield();
}

/* The listener is in the list before its first signal can come. */
static int add(SignalListener *listener) {
  for (int number = 1; listener->is_default && number < NSIG; number++)
    if (wants(listener, number) && !acts_by_default(number)) sigdelset(&listener->wanted, number);
  listener->thread = pthread_self();
  listener->next = table.first;
  listener->is_listening = true;
  table.first = listener;
  for (int number = 1; number < NSIG; number++) {
    int error = wants(listener, number) ? take(number) : 0;
    if (error == 0) continue;
    withdraw(listener, number);
    return error;
  }
  return 0;
}

int signals_listen(SignalListener *listener) {
  pthread_mutex_lock(&table.lock);
  int error = add(listener);
  pthread_mutex_unlock(&table.lock);
  return error;
}

void signals_forget(SignalListener *listener) {
  pthread_mutex_lock(&table.lock);
  if (listener->is_listening) withdraw(listener, NSIG);
  pthread_mutex_unlock(&table.lock);
}

static bool others_are_cleaning_up(void) {
  pthread_mutex_lock(&table.lock);
  bool found = table.handlers_running > 0; /* the signal may not have reached them yet */
  for (SignalListener *listener = table.first; listener != NULL; listener = listener->next)
    found |= listener->is_cleaning_up && !pthread_equal(listener->thread, pthread_self());
  pthread_mutex_unlock(&table.lock);
  return found || table.cleaners > 0;
}

static _Thread_local bool is_cleaner;

void signals_extend_cleanup(void) {
  table.cleaners += !is_cleaner;
  is_cleaner = true;
}

void signals_await_cleanup(void) {
  if (!is_cleaner) return;
  is_cleaner = false;
  table.cleaners--;
  while (others_are_cleaning_up()) nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
}
