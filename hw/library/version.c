#include "hw/library/nputune_rt.h"

const char *nputune_version(void) {
    return NPUTUNE_VERSION;
}
