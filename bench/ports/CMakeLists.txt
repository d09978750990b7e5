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
