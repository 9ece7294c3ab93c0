#include "kernels/cpu/prelude.h"

#include <string.h>

static const char scalars[] = {
#include "kernels/cpu/prelude/scalars.h.inc"
};
static const char types[] = {
#include "kernels/cpu/prelude/types.h.inc"
};
static const char x86[] = {
#include "kernels/cpu/prelude/x86.h.inc"
};
static const char neon[] = {
#include "kernels/cpu/prelude/neon.h.inc"
};
static const char portable[] = {
#include "kernels/cpu/prelude/portable.h.inc"
};
static const char functions[] = {
#include "kernels/cpu/prelude/functions.h.inc"
};
static const char walk[] = {
#include "kernels/cpu/prelude/walk.h.inc"
};
static const char checked[] = {
#include "kernels/cpu/prelude/checked.h.inc"
};
static const char sum_shape[] = {
#include "kernels/cpu/prelude/sum_shape.h.inc"
};
static const char sum_check[] = {
#include "kernels/cpu/prelude/sum_check.h.inc"
};

static const struct {
    const char *text;
    int lanes;
} primitives[ISA_COUNT] = {
    [ISA_PORTABLE] = {portable, 4}, [ISA_AVX2] = {x86, 8},  [ISA_AVX512] = {x86, 16},
    [ISA_AVX512_VNNI] = {x86, 16},  [ISA_NEON] = {neon, 4}, [ISA_NEON_DOT] = {neon, 4},
};

int cpu_lanes(Isa isa) {
    return primitives[isa].lanes;
}

void cpu_start_source(Build *build, Isa isa) {
    if (strstr(text_string(&build->source), "#define LANES "))
        return;
    text_printf(&build->source, "#define LANES %d\n\n%s%s\n%s\n%s\n%s", cpu_lanes(isa),
                build->checked ? checked : "", scalars, types, primitives[isa].text, functions);
    if (build->checked)
        text_printf(&build->source, "\n%s\n%s", sum_shape, sum_check);
}

void cpu_add_walk(Build *build) {
    if (!strstr(text_string(&build->source), "#define WALK "))
        text_printf(&build->source, "\n%s", walk);
}

bool cpu_add_constant(Build *build, const char *name, Blob *content, BufferRef *reference) {
    if (!content)
        return false;
    *reference = (BufferRef){
        program_add_buffer(&build->program, name, BUFFER_CONSTANT, content->size, content)};
    blob_release(content);
    return true;
}

void cpu_pack_table(Isa isa, const int8_t *table, signed char *packed) {
    for (int i = 0; i < 256; i++) {
        bool as_difference = primitives[isa].text == x86 && i % 128 >= 16;
        packed[i] = (signed char)(as_difference ? table[i] ^ table[i - 16] : table[i]);
    }
}
