# The example servers as they were before their ports, and a load client. `ports` builds them.
add_custom_target(ports)

function(port_program target example)
  if(TARGET ${example})
    hearth_program(${target} EXCLUDE_FROM_ALL ${ARGN})
    get_target_property(libraries ${example} LINK_LIBRARIES)
    target_link_libraries(${target} PRIVATE ${libraries})
    add_dependencies(ports ${target} ${example})
  endif()
endfunction()

port_program(thrift_threaded thrift_leaf thrift_threaded.cpp
  ../../examples/thrift/corpus.cpp ../../examples/thrift/index.cpp)
port_program(http_threaded http_gateway http_threaded.cpp ../../examples/http/handler.cpp)
port_program(port_load resp_server load.cpp)
target_link_libraries(port_load PRIVATE hearth_bench_common)

# What `./dev services` needs. The service on threads has no hooks.
if(TARGET catalog)
  foreach(program catalog_threaded driver_calls hook_cost open_load uneven_server)
    hearth_program(${program} EXCLUDE_FROM_ALL ${program}.cpp)
    target_link_libraries(${program} PRIVATE catalog hearth_bench_common)
  endforeach()
  target_link_libraries(driver_calls PRIVATE hearth::hooks)
  target_link_libraries(hook_cost PRIVATE hearth::hooks ${CMAKE_DL_LIBS})
  add_custom_target(services)
  add_dependencies(services catalog_server catalog_threaded driver_calls hook_cost open_load port_load
                   uneven_server)
endif()

# What `./dev unmodified` needs.
add_custom_target(unmodified)

# A server that knows nothing of hearth, and does not link it.
function(unmodified_server target library)
  add_executable(${target} EXCLUDE_FROM_ALL ${target}.cpp ../../examples/common/command_line.cpp)
  target_include_directories(${target} PRIVATE .. ../../examples)
  target_compile_features(${target} PRIVATE cxx_std_20)
  target_link_libraries(${target} PRIVATE ${library})
  hearth_warnings(${target})
endfunction()

example_needs(httplib "the cpp-httplib benchmark" cpp-httplib)
if(found)
  unmodified_server(httplib_threaded PkgConfig::httplib)
endif()

if(TARGET relay_generated)
  # The recipe compiles the generated code without optimisation, so it is compiled again here.
  get_target_property(sources relay_generated SOURCES)
  get_target_property(generated relay_generated INTERFACE_SYSTEM_INCLUDE_DIRECTORIES)
  set_source_files_properties(${sources} PROPERTIES GENERATED ON)
  generated_library(relay_optimised PkgConfig::grpc EXCLUDE_FROM_ALL ${sources})
  add_dependencies(relay_optimised grpc_sources)
  unmodified_server(grpc_threaded relay_optimised)
  hearth_program(grpc_load EXCLUDE_FROM_ALL grpc_load.cpp)
  target_link_libraries(grpc_load PRIVATE relay_optimised example_support hearth_bench_common)
endif()

foreach(program hearth-run grpc_load grpc_threaded httplib_threaded port_load thrift_leaf thrift_threaded)
  if(TARGET ${program})
    add_dependencies(unmodified ${program})
  endif()
endforeach()
