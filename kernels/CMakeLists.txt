nputune_layer(kernels nputune_hw isl)

file(GLOB prelude CONFIGURE_DEPENDS cpu/prelude/*.h loop/prelude/*.h rknpu/prelude/*.h
     dma/prelude/*.h ../hw/dma/npu.h ../hw/dma/calls.h ../hw/rknpu/plain_shapes.h)
foreach(file ${prelude})
  nputune_embed(${file})
endforeach()
