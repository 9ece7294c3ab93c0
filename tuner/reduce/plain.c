#include "tuner/reduce/plain.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_CHECKS = 2000000 };

int knob_plainest(const Knob *knob) {
    return knob->values[knob->is_tile ? knob->count - 1 : 0];
}

/* Fills VALUES with the knob's, nearest to WANTED first. */
static void sort_by_distance(const Knob *knob, int wanted, int *values) {
    for (int i = 0; i < knob->count; i++) {
        int at = i;
        for (; at > 0 && abs(values[at - 1] - wanted) > abs(knob->values[i] - wanted); at--)
            values[at] = values[at - 1];
        values[at] = knob->values[i];
    }
}

static bool complete(const Space *space, const Config *wanted, int pinned, int fixed, Config *point,
                     int *checks) {
    if (fixed == space->knob_count)
        return true;
    int values[KNOB_MAX_VALUES] = {0}, count = fixed == pinned ? 1 : space->knobs[fixed].count;
    sort_by_distance(&space->knobs[fixed], wanted->values[fixed], values);
    for (int i = 0; i < count && ++*checks < MAX_CHECKS; i++) {
        point->values[fixed] = values[i];
        if (!space->generator->check(space, point, fixed + 1) &&
            complete(space, wanted, pinned, fixed + 1, point, checks))
            return true;
    }
    return false;
}

bool point_nearest(const Space *space, const Config *wanted, int pinned, Config *point) {
    *point = (Config){0};
    return complete(space, wanted, pinned, 0, point, &(int){0});
}

bool point_plainer(const Space *space, const Config *point, int knob, bool may_move_others,
                   Config *plainer) {
    int values[KNOB_MAX_VALUES] = {0};
    int plainest = knob_plainest(&space->knobs[knob]), now = abs(point->values[knob] - plainest);
    sort_by_distance(&space->knobs[knob], plainest, values);
    for (int i = 0; i < space->knobs[knob].count && abs(values[i] - plainest) < now; i++) {
        Config wanted = *point;
        wanted.values[knob] = values[i];
        *plainer = wanted;
        if (!space->generator->check(space, &wanted, space->knob_count) ||
            (may_move_others && i == 0 && point_nearest(space, &wanted, knob, plainer)))
            return true;
    }
    return false;
}

bool point_adapt(const Space *from, const Config *point, const Space *to, Config *adapted) {
    Config wanted = to->generator->default_config(to);
    for (int i = 0; i < to->knob_count; i++)
        for (int j = 0; j < from->knob_count; j++)
            if (strcmp(to->knobs[i].name, from->knobs[j].name) == 0)
                wanted.values[i] = point->values[j] == knob_plainest(&from->knobs[j])
                                       ? knob_plainest(&to->knobs[i])
                                       : point->values[j];
    return point_nearest(to, &wanted, -1, adapted);
}
