nputune_embed(cli/completion.bash)
nputune_embed(cli/manual.roff)

nputune_layer(tuner nputune_results)
include(${PROJECT_SOURCE_DIR}/cmake/onnx.cmake)
target_link_libraries(nputune_tuner PUBLIC nputune_onnx_proto m)
add_executable(nputune main.c)
target_link_libraries(nputune PRIVATE nputune_tuner)
