add_library(hearth
  api/allowed_cpus.cpp api/hosts.cpp api/offspring.cpp api/runtime.cpp api/settings.cpp
  fiber/block_pool.cpp fiber/cancel.cpp fiber/claim.cpp fiber/slab.cpp fiber/stack_pool.cpp
  fiber/stack_trim.cpp fiber/switch.cpp fiber/unwind.cpp
  inspect/census.cpp inspect/debugger.cpp inspect/monitors.cpp inspect/overflow.cpp
  inspect/sample.cpp inspect/symbols.cpp inspect/wording.cpp
  io/descriptor.cpp io/error.cpp io/file.cpp io/handle.cpp io/provenance.cpp
  io/readiness.cpp io/signals.cpp io/slow_close.cpp io/stream.cpp io/transfer.cpp
  io/backend/backend.cpp io/backend/edge_table.cpp io/backend/edges.cpp io/backend/ring.cpp
  io/server/failure.cpp io/server/idle_handlers.cpp io/server/server.cpp
  io/socket/accept.cpp io/socket/address.cpp io/socket/closed_addresses.cpp io/socket/connect.cpp
  io/socket/resolve.cpp io/socket/socket.cpp io/socket/tcp.cpp io/socket/udp.cpp io/socket/unix.cpp
  observe/counters.cpp observe/metrics.cpp observe/prometheus.cpp observe/trace.cpp
  observe/trace_json.cpp
  os/fork_detector.cpp os/cpu_quota.cpp os/error.cpp os/helper.cpp os/mapping.cpp os/original.cpp os/own_descriptors.cpp os/spin_lock.cpp os/system_call.cpp
  policy/admission.cpp policy/named.cpp
  sched/checks.cpp sched/group.cpp sched/inheritance.cpp sched/lifecycle.cpp sched/scheduler.cpp
  sched/visit.cpp sched/wait.cpp sched/worker.cpp
  sync/admission.cpp sync/blocking_pool.cpp sync/inherited.cpp sync/thread_pool.cpp
  sync/extras.cpp sync/blocking.cpp sync/event.cpp sync/lock_core.cpp sync/scope.cpp sync/select.cpp
  sync/await.cpp sync/barrier.cpp sync/parallel_for.cpp sync/resumption.cpp
  sync/semaphore.cpp sync/task.cpp sync/this_fiber.cpp sync/ticker.cpp
  sync/connection_pool.cpp sync/worker_number.cpp
  text/text.cpp
  topology/machine.cpp topology/plan.cpp topology/source.cpp topology/topology.cpp)
add_library(hearth::hearth ALIAS hearth)

target_compile_features(hearth PUBLIC cxx_std_20)
target_include_directories(hearth
  PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
         $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>
  PRIVATE .)
target_link_libraries(hearth
  PUBLIC Threads::Threads
  PRIVATE Boost::context PkgConfig::hearth_hwloc PkgConfig::hearth_uring PkgConfig::hearth_dw
          ${CMAKE_DL_LIBS})

# Without probes, a large frame in a user's fiber could step over the guard below its stack.
# Without -fno-plt, hearth's first call to each function of libc would take kilobytes of that stack.
target_compile_options(hearth
  PUBLIC $<$<COMPILE_LANGUAGE:CXX>:-fstack-clash-protection>
  PRIVATE -fno-plt -fno-semantic-interposition -fasynchronous-unwind-tables)
# In a large file g++ stops inlining part of the way through, and leaves calls in the switch.
target_compile_options(hearth PRIVATE $<$<CXX_COMPILER_ID:GNU>:--param=inline-unit-growth=200>)
if(BUILD_SHARED_LIBS)
  target_link_options(hearth PRIVATE LINKER:-Bsymbolic-functions)
endif()
hearth_warnings(hearth)

# These two are opt-in, since they patch the system calls of the program that links them.
add_library(hearth_hooks
  hooks/call.cpp hooks/clocks.cpp hooks/cooperative.cpp hooks/files.cpp hooks/futex_table.cpp hooks/futexes.cpp
  hooks/lender.cpp hooks/obstacles.cpp hooks/patch.cpp hooks/polls.cpp hooks/serve.cpp
  hooks/shared_pages.cpp hooks/signals.cpp hooks/transfers.cpp hooks/trap.cpp
  hooks/aarch64/machine.cpp hooks/aarch64/stubs.cpp hooks/x86_64/machine.cpp hooks/x86_64/stubs.cpp
  hooks/other_machines.cpp)
target_link_libraries(hearth_hooks PUBLIC hearth PRIVATE Zydis ${CMAKE_DL_LIBS})
# These checks make system calls and use thread-locals, in places where the hooks can allow neither.
target_compile_options(hearth_hooks PRIVATE -fno-sanitize=address,vptr)
# clang works out the tables of descriptors and of pages entry by entry.
target_compile_options(hearth_hooks PRIVATE $<$<CXX_COMPILER_ID:Clang>:-fconstexpr-steps=16777216>)

add_library(hearth_threads
  threads/keeper.cpp threads/report.cpp threads/kernel_side.cpp threads/fiber_thread.cpp threads/tally.cpp)
target_link_libraries(hearth_threads PUBLIC hearth_hooks)

foreach(name hooks threads)
  add_library(hearth::${name} ALIAS hearth_${name})
  set_target_properties(hearth_${name} PROPERTIES EXPORT_NAME ${name})
  target_include_directories(hearth_${name} PRIVATE .)
  target_link_libraries(hearth_${name} PRIVATE Boost::context)
  target_compile_options(hearth_${name} PRIVATE -fno-plt -fno-semantic-interposition
                                                -fasynchronous-unwind-tables)
  hearth_warnings(hearth_${name})
endforeach()

set_target_properties(hearth hearth_hooks hearth_threads PROPERTIES
  POSITION_INDEPENDENT_CODE ON
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

# The library with its internal headers, for hearth's own tests and tools.
add_library(hearth_internals INTERFACE)
target_include_directories(hearth_internals INTERFACE .)
target_link_libraries(hearth_internals INTERFACE hearth Boost::context)

add_subdirectory(run)
