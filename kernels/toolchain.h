/* Which compiler builds kernels for an architecture. */
#pragma once

#include "hw/hardware.h"

/* The command, which may have several words: NPUTUNE_CC_<ARCH>, or CC, or cc for this machine's
 * architecture, or the cross GCC, or Clang. */
const char *toolchain_compiler(Arch arch);

/* The variable that a user would set to choose another. */
const char *toolchain_variable(Arch arch);

/* Whether CODE is an ELF file for ARCH. */
bool toolchain_is_code_for(Arch arch, const char *code, size_t size);

/* After a failed compilation in FOLDER: rewrites ERROR if there is no compiler for ARCH, or if the
 * chosen one builds for another architecture. */
void toolchain_explain(Arch arch, const char *folder, Error *error);
