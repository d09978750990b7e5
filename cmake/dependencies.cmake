# The libraries that hearth links. The installed package includes this file too.

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(Boost 1.74 CONFIG REQUIRED COMPONENTS context)
pkg_check_modules(hearth_hwloc REQUIRED IMPORTED_TARGET hwloc>=2.5)
pkg_check_modules(hearth_uring REQUIRED IMPORTED_TARGET liburing>=2.1)
pkg_check_modules(hearth_dw REQUIRED IMPORTED_TARGET libdw)

# Only the hooks need Zydis, and only on x86-64. Without it, all the rest builds and links.
if(NOT TARGET Zydis AND NOT CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|amd64)$")
  add_library(Zydis INTERFACE IMPORTED)
elseif(NOT TARGET Zydis)
  find_library(HEARTH_ZYDIS_LIBRARY Zydis)
  find_path(HEARTH_ZYDIS_HEADERS Zydis/Zydis.h)
  if(HEARTH_ZYDIS_LIBRARY AND HEARTH_ZYDIS_HEADERS)
    add_library(Zydis UNKNOWN IMPORTED)
    set_target_properties(Zydis PROPERTIES
      IMPORTED_LOCATION "${HEARTH_ZYDIS_LIBRARY}" INTERFACE_INCLUDE_DIRECTORIES "${HEARTH_ZYDIS_HEADERS}")
  endif()
endif()
