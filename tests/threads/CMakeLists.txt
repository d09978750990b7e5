# Plain programs that link no hearth. Each runs on the kernel and under hearth-run.
find_package(Threads REQUIRED)

add_executable(differential
  differential.cpp differential_calls.cpp differential_io.cpp differential_waits.cpp differential_walk.cpp)
add_executable(thread_tests
  cancellation_test.cpp descriptor_test.cpp identity_test.cpp lock_test.cpp main.cpp process_test.cpp
  signal_test.cpp)
target_link_libraries(thread_tests PRIVATE GTest::gtest)

foreach(target differential thread_tests)
  target_compile_features(${target} PRIVATE cxx_std_20)
  target_link_libraries(${target} PRIVATE Threads::Threads)
  hearth_warnings(${target})
  # An optimiser could move arithmetic across a change of rounding mode, or keep a value in a register across a jump.
  target_compile_options(${target} PRIVATE -O0 -Wno-unused-result)
endforeach()
