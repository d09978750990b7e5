# The Debian package, which `cpack` builds: the static library, with what a consumer needs.

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_NAME libhearth-dev)
set(CPACK_PACKAGE_CONTACT "The hearth project" CACHE STRING "The package's maintainer")
set(CPACK_PACKAGE_DESCRIPTION "Headers, the library, CMake and pkg-config files, gdb commands and hearth-bench.")
set(CPACK_RESOURCE_FILE_LICENSE "${PROJECT_SOURCE_DIR}/LICENSE")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libboost-context-dev, libdw-dev, libhwloc-dev, liburing-dev, pkg-config")
include(CPack)
