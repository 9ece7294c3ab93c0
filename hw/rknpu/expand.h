/* Builds the commands of tiling rules, for the shapes that their calls hold. */
#pragma once

#include "hw/program.h"

/* The part of program_validate for a STEP_RULE whose call is valid. */
bool rknpu_validate_rule_step(const Program *program, const Step *step, Error *error);

bool program_has_rules(const Program *program);

/* Fills the zeroed EXPANDED with the valid PROGRAM, in which jobs and CPU steps replace each rule.
 * PROGRAM's buffers keep their indices. *ORIGINS, from malloc, gets for each step the index of the
 * one that it came from. The caller frees both, even after a failure. */
bool program_expand(const Program *program, Program *expanded, int **origins, Error *error);
