# `cpack` in the build folder makes one Debian package of each component.
set(CPACK_PACKAGE_CONTACT "nputune project" CACHE STRING "The maintainer of the Debian packages")
set(CPACK_GENERATOR DEB)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ
                                                GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "autotuner for neural networks on CPUs and NPUs")
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)

get_target_property(soversion nputune-rt SOVERSION)
set(same_version "(= ${PROJECT_VERSION})")

set(CPACK_DEBIAN_TUNER_PACKAGE_NAME nputune)
set(CPACK_DEBIAN_TUNER_PACKAGE_DEPENDS "nputune-agent ${same_version}, gcc | c-compiler, libc6-dev")
set(CPACK_DEBIAN_TUNER_PACKAGE_RECOMMENDS openssh-client)
set(CPACK_DEBIAN_TUNER_PACKAGE_SUGGESTS "gcc-aarch64-linux-gnu, libnputune-rt-dev")
set(CPACK_DEBIAN_TUNER_DESCRIPTION
    "The tuner finds the fastest kernel for each operator of an ONNX model,\nand exports tables and bundles.")

set(CPACK_DEBIAN_AGENT_PACKAGE_NAME nputune-agent)
set(CPACK_DEBIAN_AGENT_DESCRIPTION
    "The agent checks and times kernels on the device that is being tuned.")

set(CPACK_DEBIAN_RUNTIME_PACKAGE_NAME libnputune-rt${soversion})
set(CPACK_DEBIAN_RUNTIME_PACKAGE_SECTION libs)
set(CPACK_DEBIAN_RUNTIME_DESCRIPTION "The runtime library runs a bundle in an application.")
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")

set(CPACK_DEBIAN_DEVELOPMENT_PACKAGE_NAME libnputune-rt-dev)
set(CPACK_DEBIAN_DEVELOPMENT_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_DEVELOPMENT_PACKAGE_DEPENDS "libnputune-rt${soversion} ${same_version}, libc6-dev")
set(CPACK_DEBIAN_DEVELOPMENT_DESCRIPTION
    "Headers, the static runtime library, and its CMake and pkg-config files.")

if(CMAKE_CROSSCOMPILING)
  # dpkg-shlibdeps knows only this machine's libraries.
  string(REPLACE aarch64 arm64 architecture ${CMAKE_SYSTEM_PROCESSOR})
  string(REPLACE x86_64 amd64 CPACK_DEBIAN_PACKAGE_ARCHITECTURE ${architecture})
  set(CPACK_DEBIAN_RUNTIME_PACKAGE_DEPENDS libc6)
  set(CPACK_DEBIAN_AGENT_PACKAGE_DEPENDS libc6)
  if(NOT NPUTUNE_CJSON_SOURCE)
    string(APPEND CPACK_DEBIAN_AGENT_PACKAGE_DEPENDS ", libcjson1")
  endif()
else()
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
endif()

include(CPack)
