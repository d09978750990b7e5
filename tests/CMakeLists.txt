find_package(GTest 1.11 CONFIG REQUIRED)
include(GoogleTest)

# Tests wait for events, so a lost wakeup shows as a test that reaches this limit.
set(time_limit 60)

function(hearth_tests target)
  hearth_program(${target} ${ARGN})
  target_include_directories(${target} PRIVATE .)
  target_link_libraries(${target} PRIVATE hearth_internals GTest::gmock_main)
  # The library is what is under test; optimising the tests themselves only slows the build.
  target_compile_options(${target} PRIVATE -O0 -Wno-unused-result)
  gtest_discover_tests(${target} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES
                       PROPERTIES TIMEOUT ${time_limit} LABELS case)
  # Under a sanitizer, to start a process takes longer than most cases do. `./dev` runs one label or the other.
  if(HEARTH_SANITIZE)
    list(LENGTH ARGN files)
    math(EXPR shards "(${files} + 2) / 3")
    foreach(shard RANGE 1 ${shards})
      math(EXPR index "${shard} - 1")
      add_test(NAME ${target}.Shard${shard} COMMAND ${target} --gtest_brief=1)
      set_tests_properties(${target}.Shard${shard} PROPERTIES TIMEOUT 400 LABELS shard
                           ENVIRONMENT "GTEST_TOTAL_SHARDS=${shards};GTEST_SHARD_INDEX=${index}")
    endforeach()
  endif()
endfunction()

hearth_tests(unit_tests
  unit/core_test.cpp unit/fit_test.cpp unit/lockfree_test.cpp unit/record_test.cpp unit/steal_test.cpp
  unit/topology_test.cpp unit/values_test.cpp unit/wakeup_test.cpp unit/home_test.cpp unit/kind_test.cpp
  unit/follow_test.cpp unit/helper_test.cpp unit/pool_test.cpp unit/timers_test.cpp
  unit/warmth_test.cpp unit/admission_test.cpp unit/load_history_test.cpp
  threads/crowding_test.cpp threads/thread_record_test.cpp)
hearth_tests(live_tests
  live/fiber/burst_test.cpp live/fiber/float_mode_test.cpp live/fiber/stack_protection_test.cpp
  live/fiber/trimming_test.cpp
  live/sched/home_test.cpp live/sched/lateness_test.cpp live/sched/reservation_test.cpp
  live/sched/scheduling_test.cpp live/sched/shapes_test.cpp live/sched/spare_test.cpp
  live/sched/takeover_test.cpp live/sched/timer_test.cpp
  live/sync/admission_test.cpp live/sync/blocking_pool_test.cpp live/sync/blocking_test.cpp
  live/sync/callback_test.cpp live/sync/channel_test.cpp live/sync/connection_pool_test.cpp
  live/sync/inherited_test.cpp live/sync/lock_test.cpp live/sync/pool_recovery_test.cpp
  live/sync/primitives_test.cpp live/sync/structure_test.cpp live/sync/task_test.cpp
  live/sync/throwing_move_test.cpp live/sync/time_left_test.cpp
  live/io/accept_errors_test.cpp live/io/accepting_test.cpp live/io/batching_test.cpp
  live/io/buffered_test.cpp live/io/closing_test.cpp live/io/connecting_test.cpp live/io/delivery_test.cpp
  live/io/file_test.cpp live/io/network_test.cpp live/io/own_descriptors_test.cpp live/io/readiness_test.cpp
  live/io/send_file_test.cpp live/io/server_test.cpp live/io/tcp_test.cpp live/io/waiting_test.cpp
  live/inspect/inspecting_test.cpp live/inspect/metrics_test.cpp
  live/api/exit_test.cpp live/api/limits_test.cpp live/api/manual_test.cpp live/api/narrowing_test.cpp
  live/api/process_test.cpp live/api/settings_test.cpp live/api/thread_affinity_test.cpp
  support/optimised.cpp)
set_source_files_properties(support/optimised.cpp PROPERTIES COMPILE_OPTIONS -O2)
# These make their own runtimes, on the default back end.
add_test(NAME Process.OnEpoll COMMAND live_tests --gtest_filter=Restricted.*:Forking.*:Stacks.*:Crashing.*:-*SmallerRing*)
set_tests_properties(Process.OnEpoll PROPERTIES TIMEOUT ${time_limit} ENVIRONMENT HEARTH_IO=epoll)
find_package(nlohmann_json 3.10 CONFIG QUIET)
if(nlohmann_json_FOUND)
  target_sources(live_tests PRIVATE live/inspect/observing_test.cpp)
  target_link_libraries(live_tests PRIVATE nlohmann_json::nlohmann_json)
else()
  message(STATUS "Skipping the tests of counters and traces, for want of nlohmann-json")
endif()
if(TARGET PkgConfig::gateway)
  target_sources(live_tests PRIVATE live/adapters/redis_test.cpp live/adapters/tls_test.cpp)
  target_link_libraries(live_tests PRIVATE PkgConfig::gateway)
endif()
if(TARGET PkgConfig::thrift)
  target_sources(live_tests PRIVATE live/adapters/errors_test.cpp)
  target_link_libraries(live_tests PRIVATE PkgConfig::thrift)
  pkg_check_modules(thrift_z QUIET IMPORTED_TARGET thrift-z)  # it has the header transport
  if(thrift_z_FOUND)
    hearth_tests(thrift_tests live/adapters/thrift_test.cpp)
    target_link_libraries(thrift_tests PRIVATE PkgConfig::thrift_z)
    pkg_check_modules(thrift_tls QUIET IMPORTED_TARGET openssl>=1.1.1)
    if(thrift_tls_FOUND)
      target_sources(thrift_tests PRIVATE live/adapters/thrift_sockets_test.cpp)
      target_link_libraries(thrift_tests PRIVATE PkgConfig::thrift_tls)
    else()
      message(STATUS "Skipping the tests of Thrift over TLS and Unix sockets, for want of openssl")
    endif()
    if(HEARTH_SANITIZE MATCHES undefined)  # Thrift's buffers add to a null pointer
      target_compile_options(thrift_tests PRIVATE -fno-sanitize=pointer-overflow)
    endif()
  else()
    message(STATUS "Skipping the tests of ThriftServer, for want of thrift-z")
  endif()
endif()
if(TARGET PkgConfig::curl)
  target_sources(live_tests PRIVATE live/adapters/curl_test.cpp)
  target_link_libraries(live_tests PRIVATE PkgConfig::curl)
endif()
if(TARGET relay_generated)
  hearth_tests(grpc_tests live/adapters/grpc_test.cpp)
  target_link_libraries(grpc_tests PRIVATE relay_generated)
  target_include_directories(grpc_tests PRIVATE ../examples)
endif()
# These two are also the short run for other toolchains.
hearth_tests(interop_tests
  interop/checked_test.cpp interop/coroutine_test.cpp interop/parallel_for_test.cpp
  interop/standard_test.cpp interop/systems_test.cpp interop/virtual_time_test.cpp)
hearth_tests(asio_tests interop/asio_test.cpp)
hearth_tests(hooks_tests
  hooks/boundary_test.cpp hooks/fallback_test.cpp hooks/library_test.cpp hooks/socket_test.cpp
  hooks/thread_test.cpp)
target_link_libraries(hooks_tests PRIVATE hearth::hooks)
if(TARGET catalog AND TARGET PkgConfig::gateway AND NOT CMAKE_CROSSCOMPILING)
  target_sources(hooks_tests PRIVATE hooks/driver_test.cpp)
  target_link_libraries(hooks_tests PRIVATE catalog PkgConfig::gateway)
  target_compile_definitions(hooks_tests PRIVATE HEARTH_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
endif()
# It patches its process with an entry of its own, so it takes the patcher without the hooks.
if(NOT HEARTH_SANITIZE)
  hearth_tests(patch_tests hooks/patch_test.cpp)
  target_sources(patch_tests PRIVATE ../runtime/hooks/obstacles.cpp ../runtime/hooks/patch.cpp
                                     ../runtime/hooks/aarch64/stubs.cpp ../runtime/hooks/x86_64/stubs.cpp)
  target_link_libraries(patch_tests PRIVATE Zydis ${CMAKE_DL_LIBS})
endif()
if(NOT HEARTH_SANITIZE)  # the sanitizers replace operator new themselves
  hearth_tests(allocation_tests live/fiber/allocation_test.cpp)
endif()
if(HEARTH_BUILD_BENCH)
  hearth_tests(bench_tests unit/bench_test.cpp unit/simulator_test.cpp unit/verdict_test.cpp)
  find_package(rapidcheck CONFIG QUIET)
  if(rapidcheck_FOUND)
    target_sources(bench_tests PRIVATE unit/property_test.cpp)
    target_link_libraries(bench_tests PRIVATE rapidcheck)
  else()
    message(STATUS "Skipping the property tests, which need RapidCheck")
  endif()
  target_link_libraries(bench_tests PRIVATE hearth_bench_core)
endif()

if(NOT HEARTH_SANITIZE)  # under which hearth leaves threads to the kernel
  add_subdirectory(threads)
endif()

# The protocols' own source, built over the checker's atomics. It links no hearth.
if(NOT HEARTH_SANITIZE)  # the checker switches stacks behind their backs
  add_executable(model_tests
    model/checker.cpp model/park_model.cpp model/passage_model.cpp model/queue_model.cpp
    model/wait_model.cpp
    ../runtime/fiber/cancel.cpp ../runtime/fiber/claim.cpp ../runtime/io/backend/edges.cpp
    ../runtime/os/error.cpp ../runtime/os/own_descriptors.cpp ../runtime/os/system_call.cpp ../runtime/topology/topology.cpp)
  target_compile_features(model_tests PRIVATE cxx_std_20)
  target_compile_definitions(model_tests PRIVATE HEARTH_ATOMIC_HEADER="model/atomic.hpp")
  target_compile_options(model_tests PRIVATE -O1)
  target_include_directories(model_tests PRIVATE . ../include ../runtime)
  target_link_libraries(model_tests PRIVATE Boost::context GTest::gmock_main)
  hearth_warnings(model_tests)
  gtest_discover_tests(model_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 PROPERTIES TIMEOUT 300)
endif()

# Faults reach only a static hearth, whose calls the linker can wrap.
hearth_program(stress stress/bytes.cpp stress/faults.cpp stress/floods.cpp stress/main.cpp stress/messages.cpp
               stress/pools.cpp stress/trees.cpp)
target_compile_options(stress PRIVATE -O1)
target_include_directories(stress PRIVATE . ../bench)
target_link_libraries(stress PRIVATE hearth_internals PkgConfig::hearth_uring)
foreach(wrapped _Znwm mmap send recv recvmsg io_uring_queue_init_params io_uring_submit)
  target_link_options(stress PRIVATE LINKER:--wrap=${wrapped})
endforeach()
add_test(NAME Stress.TenSeconds COMMAND stress 10 1)
set_tests_properties(Stress.TenSeconds PROPERTIES TIMEOUT 200)

if(NOT HEARTH_SANITIZE AND NOT CMAKE_CROSSCOMPILING)  # a sanitizer or an emulator would be measured too
  hearth_program(scale stress/scale.cpp)
  add_test(NAME Scale.AHundredThousandFibers COMMAND scale 100000)
  set_tests_properties(Scale.AHundredThousandFibers PROPERTIES TIMEOUT 200)
  hearth_program(old_kernel programs/old_kernel.cpp)
  target_include_directories(old_kernel PRIVATE .)
  target_link_libraries(old_kernel PRIVATE GTest::gtest)
  add_test(NAME OldKernel.Scale COMMAND old_kernel $<TARGET_FILE:scale> 100000)
  add_test(NAME OldKernel.StacksAndIowait COMMAND old_kernel $<TARGET_FILE:live_tests>
           --gtest_filter=Stacks.*:*Exhaustion.*:*Trimming.*:*Bursts.*:*Limits.*)
  set_tests_properties(OldKernel.Scale OldKernel.StacksAndIowait PROPERTIES TIMEOUT 200)
  hearth_program(debuggee programs/debuggee.cpp)
  target_compile_options(debuggee PRIVATE -O0)
  add_executable(threaded_debuggee programs/threaded_debuggee.cpp)
  target_compile_features(threaded_debuggee PRIVATE cxx_std_20)
  target_compile_options(threaded_debuggee PRIVATE -O0)
  target_link_libraries(threaded_debuggee PRIVATE Threads::Threads)
  hearth_warnings(threaded_debuggee)
endif()

if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang" AND HEARTH_BUILD_BENCH)
  hearth_program(fuzz_parsers EXCLUDE_FROM_ALL fuzz/parsers.cpp ../examples/resp/protocol.cpp)
  target_include_directories(fuzz_parsers PRIVATE ../examples)
  target_link_libraries(fuzz_parsers PRIVATE hearth_bench_common -fsanitize=fuzzer)
endif()

# Runs a script on TARGET, if that was built and the programs in NEEDS are there.
function(hearth_script_test name script)
  cmake_parse_arguments(PARSE_ARGV 2 test "ON_EPOLL_TOO" "TARGET" "NEEDS;ARGUMENTS")
  if(NOT TARGET ${test_TARGET} OR CMAKE_CROSSCOMPILING)
    return()
  endif()
  foreach(program python3 ${test_NEEDS})
    find_program(path_of_${program} ${program})
    if(NOT path_of_${program})
      message(STATUS "Skipping the test ${name}, for want of ${program}")
      return()
    endif()
  endforeach()
  set(command "${path_of_python3}" -B "${CMAKE_CURRENT_SOURCE_DIR}/programs/${script}"
              "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}" ${test_ARGUMENTS})
  add_test(NAME ${name} COMMAND ${command})
  set_tests_properties(${name} PROPERTIES TIMEOUT 180)
  if(test_ON_EPOLL_TOO)
    add_test(NAME ${name}OnEpoll COMMAND ${command})
    set_tests_properties(${name}OnEpoll PROPERTIES TIMEOUT 180 ENVIRONMENT HEARTH_IO=epoll)
  endif()
endfunction()

hearth_script_test(Bench.CommandLine test_bench.py TARGET hearth-bench)
hearth_script_test(Bench.Load test_load.py TARGET hearth-bench)
hearth_script_test(Bench.Studies test_studies.py TARGET hearth-bench)
if(NOT HEARTH_SANITIZE)  # a sanitized engine cannot be loaded into a plain program
  hearth_script_test(Run.CommandLine test_run.py TARGET hearth-run ARGUMENTS "${CMAKE_CXX_COMPILER}")
  hearth_script_test(Bench.Try test_try.py TARGET hearth-bench)
endif()
hearth_script_test(Examples.Rpc test_examples.py TARGET rpc_server ON_EPOLL_TOO)
hearth_script_test(Examples.Resp test_resp.py TARGET resp_server ON_EPOLL_TOO
                   NEEDS redis-cli redis-benchmark)
hearth_script_test(Examples.Http test_http.py TARGET http_gateway ON_EPOLL_TOO
                   NEEDS curl wrk promtool openssl redis-server redis-cli)
hearth_script_test(Examples.Catalog test_catalog.py TARGET catalog_server)
hearth_script_test(Examples.Curl test_curl.py TARGET curl_recipe ON_EPOLL_TOO)

if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  hearth_script_test(Tools.GdbOnThreads test_tools.py TARGET threaded_debuggee NEEDS gdb ARGUMENTS GdbOnThreads)
  hearth_script_test(Tools.Gdb test_tools.py TARGET debuggee NEEDS gdb ARGUMENTS Gdb)
endif()
hearth_script_test(Tools.Valgrind test_tools.py TARGET debuggee NEEDS valgrind ARGUMENTS Valgrind)
hearth_script_test(Tools.Perf test_tools.py TARGET debuggee NEEDS perf ARGUMENTS Perf)
hearth_script_test(Manual.CodeAndLinks test_manual.py TARGET live_tests)

# The same for a script that imports `module`, which the system's Python may have when the first on
# the PATH does not.
function(hearth_client_test name module)
  foreach(python python3 /usr/bin/python3)
    execute_process(COMMAND ${python} -c "import ${module}" RESULT_VARIABLE is_missing ERROR_QUIET)
    if(NOT is_missing)
      set(path_of_python3 ${python})
      hearth_script_test(${name} ${ARGN})
      return()
    endif()
  endforeach()
  message(STATUS "Skipping the test ${name}, for want of the Python module ${module}")
endfunction()

hearth_client_test(Examples.Thrift thrift.Thrift test_thrift.py TARGET thrift_aggregator ON_EPOLL_TOO)
hearth_client_test(Examples.Grpc "grpc, google.protobuf" test_grpc.py TARGET grpc_relay NEEDS protoc grpc_python_plugin)

if(HEARTH_INSTALL AND NOT HEARTH_SANITIZE AND NOT CMAKE_CROSSCOMPILING)
  set(ways installed fetched)
  find_program(DPKG_SHLIBDEPS dpkg-shlibdeps)
  if(DPKG_SHLIBDEPS)
    list(APPEND ways debian)
  endif()
  foreach(way IN LISTS ways)
    add_test(NAME Package.${way} COMMAND bash "${CMAKE_CURRENT_SOURCE_DIR}/package/consume.sh"
                                         ${way} "${PROJECT_SOURCE_DIR}" "${PROJECT_BINARY_DIR}")
    set_tests_properties(Package.${way} PROPERTIES
      TIMEOUT 400 COST 100 RESOURCE_LOCK installing ENVIRONMENT "CXX=${CMAKE_CXX_COMPILER}")
  endforeach()
endif()
