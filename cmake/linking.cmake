# What a program's link needs for hearth::hooks and hearth::threads, in CMake and in pkg-config.

# hearth-run's library stands aside in a program that exports one of these, since it has its own
# hooks. The first is before_new_thread().
set(hooks_symbol _ZN6hearth6detail17before_new_threadEv)
set(threads_symbol hearth_threads_prepare)

set(hooks_link_options --export-dynamic-symbol=${hooks_symbol})
set(threads_link_options --undefined=${threads_symbol},--export-dynamic-symbol=${threads_symbol})

# As shared libraries, these must be loaded before libc, whose functions they define too. A program
# that refers to none of them would lose them to --as-needed.
set(libraries_before_libc hearth_threads hearth_hooks hearth)
