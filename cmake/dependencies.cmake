# The libraries that hearth links. The installed package includes this file too.

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(Boost 1.74 CONFIG REQUIRED COMPONENTS context)
pkg_check_modules(hearth_hwloc REQUIRED IMPORTED_TARGET hwloc>=2.5)
pkg_check_modules(hearth_uring REQUIRED IMPORTED_TARGET liburing>=2.1)
pkg_check_modules(hearth_dw REQUIRED IMPORTED_TARGET libdw)
