/* What export and run do with bundles. */
#pragma once

#include "results/table.h"
#include "tuner/cli/command.h"

/* Builds --model with TABLE, and writes the bundle to PATH. */
bool export_bundle(const Arguments *arguments, const Table *table, const char *path, Error *error);

/* Runs the bundle that is the first operand, through an agent. */
bool run_bundle(const Arguments *arguments, Error *error);
