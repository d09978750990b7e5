# The first two are plain programs that link no hearth. Each runs on the kernel and under hearth-run.
find_package(Threads REQUIRED)

add_executable(differential
  differential.cpp differential_calls.cpp differential_io.cpp differential_waits.cpp differential_walk.cpp)
add_executable(thread_tests
  cancellation_test.cpp descriptor_test.cpp first_thread_test.cpp identity_test.cpp lock_test.cpp main.cpp
  process_test.cpp rally_test.cpp signal_test.cpp)
target_link_libraries(thread_tests PRIVATE GTest::gtest ${CMAKE_DL_LIBS})

add_library(loaded_library MODULE loaded_library.cpp)
add_dependencies(thread_tests loaded_library)
target_compile_definitions(thread_tests PRIVATE HEARTH_LOADED_LIBRARY="$<TARGET_FILE:loaded_library>")
target_link_options(thread_tests PRIVATE -rdynamic)  # the library calls back

foreach(target differential thread_tests)
  target_compile_features(${target} PRIVATE cxx_std_20)
  target_link_libraries(${target} PRIVATE Threads::Threads)
  hearth_warnings(${target})
  # An optimiser could move arithmetic across a change of rounding mode, or keep a value in a register across a jump.
  target_compile_options(${target} PRIVATE -O0 -Wno-unused-result)
endforeach()

# qemu-user has no robust futexes, turns vfork() into fork(), cannot start a program from a shell,
# keeps memory for each thread that has ended, and may abort when a forked child starts threads.
if(CMAKE_CROSSCOMPILING)
  add_dependencies(thread_tests hearth_preload)
  set(beyond_qemu *.ARobustOneTells* *.WhatAPosixSpawnChildDoes* *.AProcessOutlivesItsMainThread*
                  *.ExitHandlersMayTakeASignal* *.TheChildMayStartThreadsThatForkAgain
                  *.ThreadsGiveTheirAddressSpaceBack)
  list(JOIN beyond_qemu ":" beyond_qemu)
  gtest_discover_tests(thread_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES
    TEST_FILTER "-${beyond_qemu}"
    PROPERTIES TIMEOUT 60 ENVIRONMENT "QEMU_SET_ENV=HEARTH_EAGER=1,LD_PRELOAD=$<TARGET_FILE:hearth_preload>")
  return()
endif()

add_test(NAME Threads.OnTheKernel COMMAND thread_tests --gtest_brief=1)
set_tests_properties(Threads.OnTheKernel PROPERTIES TIMEOUT 180)

# With HEARTH_EAGER threads move at every wait, whatever that costs, so short tests reach workers too.
find_program(path_of_python3 python3)
if(path_of_python3)
  set(on_workers "${CMAKE_CURRENT_SOURCE_DIR}/on_workers.py")
  add_test(NAME Threads.ByRecord COMMAND "${on_workers}" $<TARGET_FILE:thread_tests> --gtest_brief=1)
  set_tests_properties(Threads.ByRecord PROPERTIES TIMEOUT 180)
  foreach(suffix "" OnEpoll)
    add_test(NAME Threads.Eager${suffix} COMMAND "${on_workers}" $<TARGET_FILE:thread_tests> --gtest_brief=1)
    add_test(NAME Threads.Differential${suffix}
             COMMAND "${path_of_python3}" -B "${CMAKE_CURRENT_SOURCE_DIR}/test_differential.py"
                     --seeds 8 "${on_workers}" $<TARGET_FILE:differential>)
    set_tests_properties(Threads.Eager${suffix} Threads.Differential${suffix} PROPERTIES
                         TIMEOUT 300 ENVIRONMENT HEARTH_EAGER=1)
  endforeach()
  set_property(TEST Threads.EagerOnEpoll Threads.DifferentialOnEpoll APPEND PROPERTY ENVIRONMENT HEARTH_IO=epoll)
else()
  message(STATUS "Skipping the tests of threads under hearth-run, for want of python3")
endif()

hearth_tests(mixed_tests mixed_test.cpp)
target_include_directories(mixed_tests PRIVATE ..)
target_link_libraries(mixed_tests PRIVATE hearth::threads)
add_test(NAME Mixed.OnEpoll COMMAND mixed_tests --gtest_brief=1)
set_tests_properties(Mixed.OnEpoll PROPERTIES TIMEOUT 180 ENVIRONMENT HEARTH_IO=epoll)
