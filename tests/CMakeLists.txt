find_package(GTest 1.11 CONFIG REQUIRED)
find_package(Python3 3.9 COMPONENTS Interpreter)
include(GoogleTest)

# Tests wait for events, so a lost wakeup shows as a test that reaches this limit.
set(time_limit 60)

function(hearth_tests target)
  hearth_program(${target} ${ARGN})
  target_include_directories(${target} PRIVATE .)
  target_link_libraries(${target} PRIVATE hearth_internals GTest::gmock_main)
  # The library is what is under test; optimising the tests themselves only slows the build.
  target_compile_options(${target} PRIVATE -O0)
  gtest_discover_tests(${target} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES
                       PROPERTIES TIMEOUT ${time_limit})
endfunction()

hearth_tests(unit_tests
  unit/lockfree_test.cpp unit/record_test.cpp unit/steal_test.cpp unit/topology_test.cpp
  unit/values_test.cpp unit/wakeup_test.cpp)
hearth_tests(live_tests
  live/channel_test.cpp live/process_test.cpp live/reservation_test.cpp live/scheduling_test.cpp
  live/settings_test.cpp live/takeover_test.cpp live/task_test.cpp live/tcp_test.cpp
  live/timer_test.cpp live/shapes_test.cpp live/file_test.cpp live/network_test.cpp
  live/server_test.cpp live/structure_test.cpp live/sync_test.cpp)
if(NOT HEARTH_SANITIZE)  # the sanitizers replace operator new themselves
  hearth_tests(allocation_tests live/allocation_test.cpp)
endif()
if(HEARTH_BUILD_BENCH)
  hearth_tests(bench_tests unit/bench_test.cpp unit/simulator_test.cpp)
  find_package(rapidcheck CONFIG QUIET)
  if(rapidcheck_FOUND)
    target_sources(bench_tests PRIVATE unit/property_test.cpp)
    target_link_libraries(bench_tests PRIVATE rapidcheck)
  else()
    message(STATUS "Skipping the property tests, which need RapidCheck")
  endif()
  target_link_libraries(bench_tests PRIVATE hearth_bench_core)
endif()

function(hearth_script_test name script)
  if(NOT Python3_FOUND)
    message(STATUS "Skipping the test ${name}, which needs Python")
    return()
  endif()
  add_test(NAME ${name} COMMAND Python3::Interpreter "${CMAKE_CURRENT_SOURCE_DIR}/${script}"
                                "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
  set_tests_properties(${name} PROPERTIES TIMEOUT 180 ${ARGN})
endfunction()

if(HEARTH_BUILD_EXAMPLES)
  hearth_script_test(Examples.OnTheDefaultBackEnd programs/test_examples.py)
  hearth_script_test(Examples.OnEpoll programs/test_examples.py ENVIRONMENT HEARTH_IO=epoll)
endif()
if(HEARTH_BUILD_BENCH)
  hearth_script_test(Bench.CommandLine programs/test_bench.py)
endif()

if(HEARTH_INSTALL AND NOT HEARTH_SANITIZE)
  foreach(way installed fetched)
    add_test(NAME Package.${way} COMMAND bash "${CMAKE_CURRENT_SOURCE_DIR}/package/consume.sh"
                                         ${way} "${PROJECT_SOURCE_DIR}" "${PROJECT_BINARY_DIR}")
    set_tests_properties(Package.${way} PROPERTIES
      TIMEOUT 400 RUN_SERIAL ON ENVIRONMENT "CXX=${CMAKE_CXX_COMPILER}")
  endforeach()
endif()
