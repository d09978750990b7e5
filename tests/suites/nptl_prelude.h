/* What glibc's tests take from its private headers and its configuration. See nptl.mk. */
#include <elf.h>
#include <limits.h>

#define DEFAULT_STACK_PERMS (PF_R | PF_W)
#define TCB_ALIGNMENT 16
#define TIMEOUTFACTOR 1
#define _STACK_GROWS_DOWN 1

#define atomic_load_acquire(p) __atomic_load_n(p, __ATOMIC_ACQUIRE)
#define atomic_load_relaxed(p) __atomic_load_n(p, __ATOMIC_RELAXED)
#define atomic_store_relaxed(p, value) __atomic_store_n(p, value, __ATOMIC_RELAXED)
#define attribute_hidden __attribute__((visibility("hidden")))
#define libc_hidden_proto(name)
