/* What the parts of a family share. */
#pragma once

#include "tuner/dynamic/family.h"
#include "tuner/dynamic/source.h"

/* A dense step, and where the fit has its sizes. */
typedef struct {
    FamilyLayer layer;
    int step;                      /* in the plan */
    int numbers[OP_VARYING_SIZES]; /* in the order of the VARY_ bits */
} DenseMember;

struct Family {
    const char *path;
    PlanOptions options;
    ModelSource source;
    Graph graph; /* after the passes, at the shape that family_reshape last gave it */
    Plan plan;
    Fit fit; /* of the graph's numbers */
    DenseMember *members;
    int member_count;
    Shape band; /* see family_use_band; otherwise zeroed */
    Arena arena;
};

/* Gives the graph and the plan the shape of SIZES. */
void family_reshape(Family *family, const int64_t *sizes);

/* Adds what to do about a model that no one program serves, and is false. */
bool family_refuse(const Family *family, Error *error);
