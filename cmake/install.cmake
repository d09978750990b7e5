# The headers, the library, hearth-bench, a CMake package and a pkg-config file.

include(CMakePackageConfigHelpers)

set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/hearth")
get_target_property(library_type hearth TYPE)

if(BUILD_SHARED_LIBS)
  set_target_properties(hearth_hooks PROPERTIES INSTALL_RPATH "$ORIGIN")
endif()
install(TARGETS hearth hearth_hooks EXPORT hearth-targets)
install(DIRECTORY include/hearth TYPE INCLUDE)
install(FILES CHANGELOG.md LICENSE README.md TYPE DOC)
install(DIRECTORY docs examples TYPE DOC)
install(FILES tools/hearth_gdb.py DESTINATION "${CMAKE_INSTALL_DATADIR}/hearth")
if(TARGET hearth-bench)
  file(RELATIVE_PATH bin_to_lib "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}")
  set_target_properties(hearth-bench PROPERTIES INSTALL_RPATH "$ORIGIN/${bin_to_lib}")
  install(TARGETS hearth-bench)
  install(DIRECTORY bench/peers/go bench/peers/tokio DESTINATION "${CMAKE_INSTALL_DATADIR}/hearth/peers"
          PATTERN target EXCLUDE PATTERN Cargo.lock EXCLUDE)
endif()
if(TARGET hearth-peer-native)
  set_target_properties(hearth-peer-native PROPERTIES INSTALL_RPATH "$ORIGIN/${bin_to_lib}")
  install(TARGETS hearth-peer-native)
endif()

install(EXPORT hearth-targets NAMESPACE hearth:: DESTINATION "${package_dir}")
configure_file(cmake/hearth-config.cmake.in hearth-config.cmake @ONLY)
write_basic_package_version_file(hearth-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES "${PROJECT_BINARY_DIR}/hearth-config.cmake"
              "${PROJECT_BINARY_DIR}/hearth-config-version.cmake" cmake/dependencies.cmake
        DESTINATION "${package_dir}")

# Paths are relative to the .pc file, so that `cmake --install --prefix` and moving the tree work.
set(pc_dir "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig")
file(RELATIVE_PATH pc_to_include "${pc_dir}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
if(library_type STREQUAL "STATIC_LIBRARY")
  set(pc_requires "hwloc liburing libdw")
  set(pc_libs " -lboost_context -ldl")
endif()
foreach(module hearth hearth-hooks)
  configure_file(cmake/${module}.pc.in ${module}.pc @ONLY)
  install(FILES "${PROJECT_BINARY_DIR}/${module}.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
endforeach()
