add_library(hearth_preload MODULE preload.cpp)
target_link_libraries(hearth_preload PRIVATE hearth_threads)
target_link_options(hearth_preload PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/preload.map LINKER:-z,now)
set_target_properties(hearth_preload PROPERTIES OUTPUT_NAME hearth-run
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
