/* The cost model of a generic task: the mean of another's predictions at each of its shapes. */
#pragma once

#include "costmodel/model.h"

/* For spaces that have shapes. It has the terms and counts of MODEL, which must be the one that
 * target_for_op gives at each of them. */
CostModel mean_model(const CostModel *model);
