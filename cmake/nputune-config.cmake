# find_package(nputune) gives libnputune-rt as nputune::rt (shared) and nputune::rt_static.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/nputune-targets.cmake)
