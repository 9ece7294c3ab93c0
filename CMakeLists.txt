cmake_minimum_required(VERSION 3.18)
project(nputune VERSION 0.1.0 LANGUAGES C)

option(NPUTUNE_TESTS "Build the tests" ON)
set(NPUTUNE_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")
option(NPUTUNE_AGENT_ONLY "Build only a static agent, as scripts/build-agent.sh does" OFF)
option(NPUTUNE_WERROR "Treat compiler warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_FLAGS_RELEASE "-O2")
set(CMAKE_C_STANDARD 11)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# Contraction is off so that the reference rounds alike on every machine.
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes
                    -Wno-missing-field-initializers -ffp-contract=off)
add_compile_definitions(_GNU_SOURCE NPUTUNE_VERSION="${PROJECT_VERSION}")
include_directories(${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR}/generated)
if(NPUTUNE_WERROR)
  add_compile_options(-Werror)
endif()
if(NPUTUNE_SANITIZE)
  add_compile_options(-g -fsanitize=${NPUTUNE_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${NPUTUNE_SANITIZE})
endif()

find_package(Threads REQUIRED)
include(cmake/layers.cmake)

if(NPUTUNE_AGENT_ONLY)
  include(cmake/static_agent.cmake)
  return()
endif()

# Each folder may use only those before it.
foreach(folder base hw kernels costmodel results tuner)
  add_subdirectory(${folder})
endforeach()
include(cmake/runtime.cmake)

add_executable(bench_cpu_model EXCLUDE_FROM_ALL scripts/bench_cpu_model.c)
target_link_libraries(bench_cpu_model PRIVATE nputune_tuner)
add_executable(bench_pool EXCLUDE_FROM_ALL scripts/bench_pool.c)
target_link_libraries(bench_pool PRIVATE nputune_tuner)

if(NPUTUNE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
