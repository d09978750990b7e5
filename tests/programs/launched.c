// A plain program for test_run.py to launch. Each argument is one step, and they are taken in
// order.
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <threads.h>
#include <time.h>
#include <unistd.h>

enum { rounds = 400 };

static const char* name = "sleeper";

#ifdef OWN_ASAN_OPTIONS
const char* __asan_default_options(void) { return "detect_leaks=0"; }
#endif

static void nap(void) { nanosleep(&(struct timespec){.tv_nsec = 200000}, NULL); }

static void* do_nothing(void* nothing) { return nothing; }

static int do_nothing_in_c11(void* nothing) { return nothing != NULL; }

static void* sleep_often(void* nothing) {
  pthread_setname_np(pthread_self(), name);
  for (int i = 0; i < rounds; ++i) nap();
  return nothing;
}

static void* call_often(void* nothing) {
  stack_t stack;
  for (int i = 0; i < rounds; ++i) {
    nap();
    sigaltstack(NULL, &stack);
  }
  return nothing;
}

static void* compute(void* nothing) {
  struct rusage usage = {0};
  while (usage.ru_utime.tv_sec == 0 && usage.ru_utime.tv_usec < 600000) {
    for (volatile int i = 0; i < 10000000; ++i) {
    }
    getrusage(RUSAGE_THREAD, &usage);
  }
  return nothing;
}

static void run_thread(void* (*body)(void*)) {
  pthread_t thread;
  if (pthread_create(&thread, NULL, body, NULL) != 0 || pthread_join(thread, NULL) != 0) abort();
}

static void run_c11_thread(void) {
  thrd_t thread;
  if (thrd_create(&thread, do_nothing_in_c11, NULL) != thrd_success) abort();
  thrd_join(thread, NULL);
}

static void print_maps(void) {
  FILE* maps = fopen("/proc/self/maps", "r");
  for (int each; (each = getc(maps)) != EOF;) putchar(each);
  fclose(maps);
}

// The child takes the remaining steps.
static void fork_and_wait(void) {
  int status = 0;
  if (fork() == 0) return;
  wait(&status);
  exit(WIFEXITED(status) ? WEXITSTATUS(status) : 99);
}

// Every number that can be had then leads to that file.
static void replace_descriptors(const char* path) {
  closefrom(STDERR_FILENO);
  const int file = open(path, O_WRONLY | O_CREAT, 0600);
  for (int i = 0; i < 2000; ++i) {
    if (dup(file) < 0) break;
  }
}

int main(int count, char** arguments) {
  for (int i = 1; i < count; ++i) {
    const char* step = arguments[i];
    if (strcmp(step, "idle") == 0) run_thread(do_nothing);
    if (strcmp(step, "sleep") == 0) run_thread(sleep_often);
    if (strcmp(step, "call") == 0) run_thread(call_often);
    if (strcmp(step, "compute") == 0) run_thread(compute);
    if (strcmp(step, "c11") == 0) run_c11_thread();
    if (strcmp(step, "name") == 0) name = arguments[++i];
    if (strcmp(step, "maps") == 0) print_maps();
    if (strcmp(step, "fork") == 0) fork_and_wait();
    if (strcmp(step, "close") == 0) closefrom(STDERR_FILENO);
    if (strcmp(step, "redirect") == 0) dup2(STDOUT_FILENO, STDERR_FILENO);
    if (strcmp(step, "replace") == 0) replace_descriptors(arguments[++i]);
    if (strcmp(step, "_exit") == 0) _exit(7);
    if (strcmp(step, "SIGINT") == 0) raise(SIGINT);
    if (strcmp(step, "SIGTERM") == 0) raise(SIGTERM);
  }
  puts("done");
  return 0;
}
