# What `cmake --install` installs, in the components agent, runtime, development and tuner. No
# installed file names the prefix, so it may be chosen at that time, and moved later.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
set(staged ${PROJECT_BINARY_DIR}/installed)

install(TARGETS nputune-agent RUNTIME COMPONENT agent)

set_target_properties(nputune-rt PROPERTIES EXPORT_NAME rt)
set_target_properties(nputune-rt-static PROPERTIES EXPORT_NAME rt_static)
install(TARGETS nputune-rt nputune-rt-static EXPORT nputune-targets
        LIBRARY COMPONENT runtime NAMELINK_COMPONENT development
        ARCHIVE COMPONENT development
        PUBLIC_HEADER COMPONENT development
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES hw/dma/npu.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/nputune COMPONENT development)
install(DIRECTORY examples DESTINATION ${CMAKE_INSTALL_DOCDIR} COMPONENT development
        FILES_MATCHING PATTERN *.c PATTERN CMakeLists.txt)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/nputune)
install(EXPORT nputune-targets NAMESPACE nputune:: DESTINATION ${package_folder}
        COMPONENT development)
write_basic_package_version_file(${staged}/nputune-config-version.cmake
                                 COMPATIBILITY SameMajorVersion)
install(FILES cmake/nputune-config.cmake ${staged}/nputune-config-version.cmake
        DESTINATION ${package_folder} COMPONENT development)

file(RELATIVE_PATH headers_from_pkgconfig ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/nputune-rt.pc.in ${staged}/nputune-rt.pc @ONLY)
install(FILES ${staged}/nputune-rt.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig
        COMPONENT development)

if(NOT NPUTUNE_TUNER)
  return()
endif()

set(data_folder ${CMAKE_INSTALL_DATADIR}/nputune)
install(TARGETS nputune RUNTIME COMPONENT tuner)
install(FILES README.md DESTINATION ${CMAKE_INSTALL_DOCDIR} COMPONENT tuner)
install(DIRECTORY docs examples DESTINATION ${CMAKE_INSTALL_DOCDIR} COMPONENT tuner
        PATTERN *.c EXCLUDE PATTERN CMakeLists.txt EXCLUDE)
install(DIRECTORY hw/descriptions workloads DESTINATION ${data_folder} COMPONENT tuner)

# The static agents that scripts/build-agent.sh has made by the time of installation.
foreach(architecture aarch64 x86_64)
  install(PROGRAMS build-${architecture}/nputune-agent OPTIONAL
          DESTINATION ${data_folder}/agents/${architecture} COMPONENT tuner)
endforeach()
file(RELATIVE_PATH agents ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_DATADIR}/nputune/agents)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS scripts/install-agent.sh)
file(READ scripts/install-agent.sh script)
string(REPLACE "\nagents=\n" "\nagents='${agents}'\n" script "${script}")
file(WRITE ${staged}/nputune-install-agent "${script}")
install(PROGRAMS ${staged}/nputune-install-agent TYPE BIN COMPONENT tuner)

# The tuner prints these itself, so a cross-build has them only with an emulator.
if(CMAKE_CROSSCOMPILING AND NOT CMAKE_CROSSCOMPILING_EMULATOR)
  return()
endif()
add_custom_command(OUTPUT ${staged}/nputune.1 ${staged}/nputune.bash
                   COMMAND nputune --man-page > ${staged}/nputune.1
                   COMMAND nputune --bash-completion > ${staged}/nputune.bash
                   DEPENDS nputune VERBATIM)
add_custom_target(manual ALL DEPENDS ${staged}/nputune.1 ${staged}/nputune.bash)
install(FILES ${staged}/nputune.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1 COMPONENT tuner)
install(FILES ${staged}/nputune.bash RENAME nputune
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions COMPONENT tuner)
