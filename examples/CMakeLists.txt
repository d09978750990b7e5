hearth_program(first first.cpp)
hearth_program(rpc_server rpc/server.cpp)
hearth_program(rpc_client rpc/client.cpp)
