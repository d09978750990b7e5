find_package(CLI11 2.1 CONFIG REQUIRED)
find_package(fmt 8 CONFIG REQUIRED)
find_package(nlohmann_json 3.10 CONFIG REQUIRED)

# What hearth-bench shares with the peers that are written in C++.
add_library(hearth_bench_common STATIC
  common/results.cpp common/units.cpp common/verdict.cpp common/workloads.cpp
  live/stage.cpp serve/cpus.cpp)
target_include_directories(hearth_bench_common PUBLIC .)
target_link_libraries(hearth_bench_common PUBLIC hearth_internals fmt::fmt)
# A workload's inner loop is a tenth slower if it happens to straddle two cache lines, which would
# pass for a difference between builds.
target_compile_options(hearth_bench_common PUBLIC $<$<CXX_COMPILER_ID:GNU>:-falign-loops=32>)
hearth_warnings(hearth_bench_common)

add_library(hearth_bench_core STATIC
  live/child.cpp live/comparison.cpp live/contender.cpp live/interrupt.cpp
  live/conditions.cpp live/data_service.cpp live/match.cpp
  peers/native/threads.cpp report/answers.cpp report/prose.cpp
  serve/bout.cpp serve/epoll_server.cpp serve/load.cpp
  serve/protocols.cpp serve/servers.cpp
  try/command.cpp try/pattern.cpp try/processes.cpp try/supervisor.cpp try/trial.cpp
  sim/cpu.cpp sim/engine.cpp sim/memory.cpp sim/scene.cpp sim/workloads.cpp
  sim/kernel/balance.cpp sim/kernel/netperf.cpp sim/kernel/system.cpp sim/kernel/wakeup.cpp)
target_link_libraries(hearth_bench_core PUBLIC hearth_bench_common)
hearth_warnings(hearth_bench_core)

# hearth-bench points to the manual and the peers' sources, which lie in a build as they do once installed.
set(installed_MANUAL "${CMAKE_INSTALL_FULL_DOCDIR}/docs")
set(source_MANUAL "${PROJECT_SOURCE_DIR}/docs")
set(installed_PEERS "${CMAKE_INSTALL_FULL_DATADIR}/hearth/peers")
set(source_PEERS "${CMAKE_CURRENT_SOURCE_DIR}/peers")
foreach(part MANUAL PEERS)
  file(RELATIVE_PATH path "${CMAKE_INSTALL_FULL_BINDIR}" "${installed_${part}}")
  target_compile_definitions(hearth_bench_core PRIVATE HEARTH_BIN_TO_${part}="${path}")
  if(NOT path MATCHES "^[.][.]/[.][.]")
    get_filename_component(link "${PROJECT_BINARY_DIR}/bin/${path}" ABSOLUTE)
    get_filename_component(parent "${link}" DIRECTORY)
    file(MAKE_DIRECTORY "${parent}")
    file(CREATE_LINK "${source_${part}}" "${link}" SYMBOLIC)
  endif()
endforeach()
if(HEARTH_SANITIZE)
  target_compile_definitions(hearth_bench_core PRIVATE HEARTH_SANITIZED)
endif()

hearth_program(hearth-bench
  cli/csv.cpp cli/demo_command.cpp cli/commands.cpp cli/json.cpp cli/live_commands.cpp cli/load_command.cpp cli/main.cpp
  cli/netperf_command.cpp cli/output.cpp cli/recorder.cpp cli/report_command.cpp cli/serve_command.cpp
  cli/simulate_command.cpp cli/topology_command.cpp cli/try_command.cpp
  report/page.cpp report/plots.cpp report/svg.cpp report/tables.cpp)
target_link_libraries(hearth-bench
  PRIVATE hearth_bench_core CLI11::CLI11 nlohmann_json::nlohmann_json PkgConfig::hearth_hwloc)
target_compile_definitions(hearth-bench PRIVATE HEARTH_VERSION="${PROJECT_VERSION}"
  HEARTH_COMPILER="${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}")
# Nothing here is measured, and CLI11 is slow to optimise.
target_compile_options(hearth-bench PRIVATE -O0)

option(HEARTH_BUILD_MICRO "Build the micro-benchmarks and the C++ peers, if their libraries are found" ON)
if(HEARTH_BUILD_MICRO)
  find_package(benchmark CONFIG QUIET)
  find_package(Boost 1.74 CONFIG QUIET COMPONENTS context fiber)
  if(TARGET benchmark::benchmark_main AND TARGET Boost::fiber)
    hearth_program(hearth-micro micro/small_writes.cpp)
    target_link_libraries(hearth-micro PRIVATE benchmark::benchmark_main)
    hearth_program(hearth-peer-native peers/native/asio_server.cpp peers/native/boost_fiber.cpp peers/native/main.cpp)
    target_link_libraries(hearth-peer-native PRIVATE hearth_bench_common Boost::fiber)
    target_compile_options(hearth-peer-native PRIVATE -Wno-deprecated-declarations)  # in Boost 1.74
  else()
    message(STATUS "Skipping hearth-micro and the C++ peers, for want of Google Benchmark and Boost.Fiber")
  endif()
endif()

find_package(TBB 2021 CONFIG QUIET)
if(TBB_FOUND AND TARGET benchmark::benchmark_main)
  hearth_program(hearth-loops EXCLUDE_FROM_ALL micro/loops.cpp)
  target_link_libraries(hearth-loops PRIVATE TBB::tbb benchmark::benchmark_main)
endif()

# It needs Valgrind's headers.
hearth_program(hot_paths EXCLUDE_FROM_ALL micro/hot_paths.cpp)
target_link_libraries(hot_paths PRIVATE ${CMAKE_DL_LIBS})
