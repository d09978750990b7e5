# The programs that the studies run besides hearth-bench. The target `ports` builds them all.
add_custom_target(ports)

# An example as it was before its port, or another program with its libraries.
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
port_program(driver_calls catalog_server driver_calls.cpp)
if(TARGET driver_calls)
  target_link_libraries(driver_calls PRIVATE hearth_bench_common)
endif()

function(unmodified_server target library)
  plain_server(${target} ${library} EXCLUDE_FROM_ALL ${target}.cpp)
  target_include_directories(${target} PRIVATE ..)
  add_dependencies(ports ${target})
endfunction()

example_needs(httplib "the cpp-httplib benchmark" cpp-httplib)
if(found)
  unmodified_server(httplib_threaded PkgConfig::httplib)
endif()

if(TARGET relay_generated)
  unmodified_server(grpc_threaded relay_generated)
  hearth_program(grpc_load EXCLUDE_FROM_ALL grpc_load.cpp)
  target_link_libraries(grpc_load PRIVATE relay_generated example_support hearth_bench_common)
  hearth_program(grpc_adapter_alone EXCLUDE_FROM_ALL ../../examples/grpc/relay.cpp)
  target_link_libraries(grpc_adapter_alone PRIVATE relay_generated example_support)
  add_dependencies(ports grpc_adapter_alone grpc_load grpc_relay grpc_without_fibers)
endif()
