file(GLOB descriptions CONFIGURE_DEPENDS descriptions/*.json)
foreach(description ${descriptions})
  nputune_embed(${description})
endforeach()

nputune_layer(hw nputune_base)
# The simulator's loops are written for the vectoriser.
set_source_files_properties(dma/compute_array.c dma/compute_vector.c PROPERTIES COMPILE_OPTIONS
                            "$<$<CONFIG:Release>:-O3>;-fno-trapping-math")

add_executable(nputune-agent agent/main.c)
target_link_libraries(nputune-agent PRIVATE nputune_hw)
