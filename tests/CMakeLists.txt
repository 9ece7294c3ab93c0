# Every FOLDER/test_NAME.c is a cmocka program, FOLDER_test_NAME, linked to that folder's layer.
# The other C files of FOLDER and of support/ are helpers that it may call.
add_compile_definitions(SOURCE_DIR="${PROJECT_SOURCE_DIR}" BINARY_DIR="${PROJECT_BINARY_DIR}")
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

file(GLOB support CONFIGURE_DEPENDS support/*.c)
add_library(test_support STATIC ${support})
target_link_libraries(test_support PUBLIC nputune_base cmocka)

set(below test_support)
foreach(folder base hw kernels costmodel results tuner)
  file(GLOB_RECURSE helpers CONFIGURE_DEPENDS ${folder}/*.c)
  set(programs ${helpers})
  list(FILTER programs INCLUDE REGEX "/test_[^/]*\\.c$")
  list(FILTER helpers EXCLUDE REGEX "/test_[^/]*\\.c$")
  set(below nputune_${folder} ${below})
  if(helpers)
    add_library(${folder}_helpers STATIC ${helpers})
    target_link_libraries(${folder}_helpers PUBLIC ${below})
    set(below ${folder}_helpers)
  endif()
  foreach(source ${programs})
    get_filename_component(stem ${source} NAME_WE)
    add_executable(${folder}_${stem} ${source})
    target_link_libraries(${folder}_${stem} PRIVATE ${below})
    add_test(NAME ${folder}_${stem} COMMAND ${folder}_${stem})
    set_tests_properties(${folder}_${stem} PROPERTIES TIMEOUT 600
                         ENVIRONMENT "NPUTUNE_AGENT=${PROJECT_BINARY_DIR}/nputune-agent")
  endforeach()
endforeach()

add_dependencies(tuner_test_bundle nputune-rt-static)
target_link_options(tuner_test_bundle_memory PRIVATE
                    LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=aligned_alloc,--wrap=mmap)

add_test(NAME installed_copy
         COMMAND ${PROJECT_SOURCE_DIR}/scripts/check_install.sh ${PROJECT_BINARY_DIR})
if(NPUTUNE_SANITIZE)
  set_tests_properties(installed_copy PROPERTIES ENVIRONMENT CFLAGS=-fsanitize=${NPUTUNE_SANITIZE})
endif()

add_subdirectory(fuzz)
