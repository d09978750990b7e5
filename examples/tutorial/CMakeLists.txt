cmake_minimum_required(VERSION 3.21)
project(tally CXX)
find_package(hearth 0.3 REQUIRED)

foreach(program tally tally_test)
  add_executable(${program} ${program}.cpp)
  target_link_libraries(${program} PRIVATE hearth::hearth)
endforeach()
