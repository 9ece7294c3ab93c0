# libnputune-rt, as the targets nputune-rt (shared) and nputune-rt-static. Both are one object: what
# the public functions reach in base and hw, with every other symbol made local. It needs only libc,
# libm and pthreads.
foreach(layer nputune_base nputune_hw)
  set_target_properties(${layer} PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
  target_compile_options(${layer} PRIVATE -ffunction-sections -fdata-sections)
endforeach()

set(runtime_object ${PROJECT_BINARY_DIR}/nputune_rt.o)
add_custom_command(
  OUTPUT ${runtime_object}
  COMMAND ${CMAKE_C_COMPILER} -r -nostdlib -Wl,--gc-sections,--gc-keep-exported,-u,nputune_open
          $<TARGET_FILE:nputune_hw> $<TARGET_FILE:nputune_base> -o ${runtime_object}
  COMMAND ${CMAKE_OBJCOPY} --localize-hidden --strip-unneeded ${runtime_object}
  DEPENDS nputune_hw nputune_base
  VERBATIM)
add_custom_target(nputune_rt_object DEPENDS ${runtime_object})

function(nputune_runtime target kind)
  add_library(${target} ${kind} ${runtime_object})
  add_dependencies(${target} nputune_rt_object)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME nputune-rt LINKER_LANGUAGE C
                        PUBLIC_HEADER ${PROJECT_SOURCE_DIR}/hw/library/nputune_rt.h)
  target_include_directories(${target} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/hw/library>)
  target_link_libraries(${target} PRIVATE m Threads::Threads)
endfunction()

nputune_runtime(nputune-rt SHARED)
nputune_runtime(nputune-rt-static STATIC)
if(NOT NPUTUNE_SANITIZE)
  target_link_options(nputune-rt PRIVATE LINKER:--no-undefined)
endif()
set_target_properties(nputune-rt PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)

add_executable(run_bundle ${PROJECT_SOURCE_DIR}/examples/run_bundle.c)
target_link_libraries(run_bundle PRIVATE nputune-rt-static)
