# hearth-run and its two libraries, which engine.hpp describes.

include("${PROJECT_SOURCE_DIR}/cmake/linking.cmake")
include("${PROJECT_SOURCE_DIR}/cmake/system_call_names.cmake")

hearth_list_system_calls(hearth_threads)
target_link_options(hearth_hooks INTERFACE LINKER:${hooks_link_options})
target_link_options(hearth_threads INTERFACE LINKER:${threads_link_options})
if(BUILD_SHARED_LIBS)
  list(TRANSFORM libraries_before_libc REPLACE ".+" "$<TARGET_FILE:$<TARGET_NAME:\\0>>")
  list(JOIN libraries_before_libc "," files)
  target_link_options(hearth_threads INTERFACE "LINKER:--push-state,--no-as-needed,${files},--pop-state")
endif()

set(libraries "${PROJECT_BINARY_DIR}/lib/hearth")
file(RELATIVE_PATH installed_libraries "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}/hearth")

add_library(hearth_preload MODULE preload.cpp)
target_compile_features(hearth_preload PRIVATE cxx_std_20)
target_include_directories(hearth_preload PRIVATE "${PROJECT_SOURCE_DIR}/include")
target_link_libraries(hearth_preload PRIVATE ${CMAKE_DL_LIBS})
# These leave it with no need of a sanitizer's or the compiler's libraries.
target_compile_options(hearth_preload PRIVATE -fno-exceptions -fno-sanitize=all)
target_link_options(hearth_preload PRIVATE -fno-sanitize=all LINKER:--as-needed)
target_compile_definitions(hearth_preload PRIVATE
  HEARTH_HOOKS_SYMBOL="${hooks_symbol}" HEARTH_THREADS_SYMBOL="${threads_symbol}")

pkg_check_modules(hearth_elf REQUIRED IMPORTED_TARGET libelf)
add_library(hearth_executable OBJECT executable.cpp)
target_link_libraries(hearth_executable PUBLIC hearth_internals PkgConfig::hearth_elf)
set_target_properties(hearth_executable PROPERTIES POSITION_INDEPENDENT_CODE ON)

add_library(hearth_engine MODULE engine.cpp)
target_link_libraries(hearth_engine PRIVATE hearth_executable hearth_threads)

foreach(name preload engine)
  set(exports "${CMAKE_CURRENT_SOURCE_DIR}/${name}.map")
  target_link_options(hearth_${name} PRIVATE "LINKER:--version-script=${exports}" LINKER:-z,now)
  set_target_properties(hearth_${name} PROPERTIES
    LINK_DEPENDS "${exports}" LIBRARY_OUTPUT_DIRECTORY "$<1:${libraries}>")
endforeach()
set_target_properties(hearth_preload PROPERTIES OUTPUT_NAME hearth-run)
set_target_properties(hearth_engine PROPERTIES OUTPUT_NAME hearth-engine)

add_executable(hearth-run environment.cpp main.cpp)
add_executable(hearth::run ALIAS hearth-run)
target_link_libraries(hearth-run PRIVATE hearth_executable)
target_compile_definitions(hearth-run PRIVATE HEARTH_VERSION="${PROJECT_VERSION}"
  HEARTH_BUILT_LIBRARIES="../lib/hearth" HEARTH_INSTALLED_LIBRARIES="${installed_libraries}")
set_target_properties(hearth-run PROPERTIES
  EXPORT_NAME run RUNTIME_OUTPUT_DIRECTORY "$<1:${PROJECT_BINARY_DIR}/bin>")
add_dependencies(hearth-run hearth_preload)
add_dependencies(hearth_preload hearth_engine)

set(targets hearth_preload hearth_executable hearth_engine hearth-run)
foreach(target IN LISTS targets)
  target_include_directories(${target} PRIVATE ..)
  hearth_warnings(${target})
endforeach()

# Another project builds only what it links.
if(NOT TARGET Zydis OR NOT (PROJECT_IS_TOP_LEVEL OR HEARTH_INSTALL))
  set_target_properties(hearth_hooks hearth_threads ${targets} PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
if(NOT TARGET Zydis AND PROJECT_IS_TOP_LEVEL)
  message(WARNING "hearth-run, hearth::threads and hearth::hooks need Zydis 4 (libzydis-dev on Debian). "
                  "They are left out, and the tests and examples that link them will not build.")
endif()
