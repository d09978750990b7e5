find_package(CLI11 2.1 CONFIG REQUIRED)
find_package(fmt 8 CONFIG REQUIRED)
find_package(nlohmann_json 3.10 CONFIG REQUIRED)

add_library(hearth_bench_core STATIC
  common/placement.cpp common/statistics.cpp common/units.cpp
  live/calibration.cpp live/comparison.cpp live/trial.cpp live/workloads.cpp
  sim/engine.cpp sim/idling.cpp sim/memory.cpp sim/placing.cpp sim/scene.cpp sim/stealing.cpp
  sim/workloads.cpp)
target_include_directories(hearth_bench_core PUBLIC .)
target_link_libraries(hearth_bench_core PUBLIC hearth_internals fmt::fmt)
hearth_warnings(hearth_bench_core)

hearth_program(hearth-bench
  cli/flags.cpp cli/json.cpp cli/live_commands.cpp cli/main.cpp cli/output.cpp
  cli/simulate_command.cpp cli/topology_command.cpp)
target_link_libraries(hearth-bench
  PRIVATE hearth_bench_core CLI11::CLI11 nlohmann_json::nlohmann_json)
target_compile_definitions(hearth-bench PRIVATE HEARTH_VERSION="${PROJECT_VERSION}")
# Nothing here is measured, and CLI11 is slow to optimise.
target_compile_options(hearth-bench PRIVATE -O0)

option(HEARTH_BUILD_MICRO "Build the micro-benchmarks, if their libraries are found" ON)
if(HEARTH_BUILD_MICRO)
  find_package(benchmark CONFIG QUIET)
  find_package(Boost 1.74 CONFIG QUIET COMPONENTS context fiber)
  if(TARGET benchmark::benchmark_main AND TARGET Boost::fiber)
    foreach(name yield ping_pong spawn placement)
      hearth_program(micro_${name} micro/${name}.cpp)
      target_include_directories(micro_${name} PRIVATE .)
      target_link_libraries(micro_${name}
        PRIVATE hearth_internals benchmark::benchmark_main Boost::fiber)
    endforeach()
  else()
    message(STATUS "Skipping the micro-benchmarks, which need Google Benchmark and Boost.Fiber")
  endif()
endif()
