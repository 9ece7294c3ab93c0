/* How a generic kernel divides its work. Each thread gets a box of the output, which is cut into
 * even tiles. A part is a run of those, so that a thread that ends early can take over another's.
 */
#define WALK static __attribute__((unused))

enum { AXIS_PANEL, AXIS_GROUP, AXIS_BLOCK, AXIS_ROW, AXIS_IMAGE, AXIS_COUNT };
enum { RUNS_IN_BOX = 4 };

/* SIZE counts pixels or channels, and the rest count UNITs of them. */
typedef struct {
    unsigned size, unit, most; /* MOST is the limit of a tile */
    unsigned low, high;        /* the box */
    unsigned step, first, end; /* the tile */
} Axis;

typedef struct {
    Axis axes[AXIS_COUNT];
    int fastest; /* the axes that follow it, round the circle, vary ever more slowly */
    long left;   /* tiles */
} Walk;

WALK inline void walk_set(Axis *axis, unsigned size, unsigned unit, unsigned most) {
    axis->size = size, axis->unit = unit, axis->most = most;
    axis->low = 0, axis->high = (size + unit - 1) / unit;
}

WALK inline Axis *walk_axis(Walk *walk, int level) {
    level += walk->fastest;
    return &walk->axes[level < AXIS_COUNT ? level : level - AXIS_COUNT];
}

/* The share of the box in its largest piece, if it is cut WAYS ways along AXIS. */
WALK float walk_load(const Axis *axis, unsigned ways) {
    unsigned units = axis->high - axis->low, end = axis->high * axis->unit;
    if (units <= 1)
        return 1;
    unsigned missing = end > axis->size ? end - axis->size : 0;
    unsigned largest = (units + ways - 1) / ways * axis->unit - (units % ways == 1 ? missing : 0);
    return (float)largest / (float)(units * axis->unit - missing);
}

/* Keeps one piece of the box. A faster axis is cut only if that is clearly more even. */
WALK void walk_cut(Walk *walk, unsigned piece, unsigned ways) {
    Axis *best = walk->axes;
    float least = 2;
    for (int level = AXIS_COUNT - 1; level >= 0; level--) {
        float load = walk_load(walk_axis(walk, level), ways);
        if (load < 0.93F * least)
            least = load, best = walk_axis(walk, level);
    }
    unsigned long units = best->high - best->low;
    best->high = best->low + (unsigned)(units * (piece + 1) / ways);
    best->low += (unsigned)(units * piece / ways);
}

WALK inline void walk_move(Axis *axis, unsigned first) {
    axis->first = first;
    axis->end = first + axis->step < axis->high ? first + axis->step : axis->high;
}

/* Goes to the first tile of PART. PARTS is 1, or RUNS_IN_BOX for each thread. */
WALK void walk_start(Walk *walk, int fastest, unsigned part, unsigned parts) {
    walk->fastest = fastest;
    unsigned box = part / RUNS_IN_BOX, boxes = parts / RUNS_IN_BOX, counts[AXIS_COUNT];
    for (unsigned ways = 2; boxes > 1; ways++)
        for (; boxes % ways == 0; box %= boxes) {
            boxes /= ways;
            walk_cut(walk, box / boxes, ways);
        }
    unsigned long tiles = 1, run = part % RUNS_IN_BOX;
    for (int level = 0; level < AXIS_COUNT; level++) {
        Axis *axis = walk_axis(walk, level);
        unsigned units = axis->high - axis->low;
        axis->step = units, counts[level] = units > 0;
        if (units > axis->most) {
            counts[level] = (units + axis->most - 1) / axis->most;
            axis->step = (units + counts[level] - 1) / counts[level];
        }
        tiles *= counts[level];
    }
    unsigned index = (unsigned)((tiles * run + RUNS_IN_BOX - 1) / RUNS_IN_BOX);
    unsigned long end = parts > 1 ? (tiles * (run + 1) + RUNS_IN_BOX - 1) / RUNS_IN_BOX : tiles;
    walk->left = (long)(end - index);
    for (int level = 0; walk->left && level < AXIS_COUNT; level++) {
        Axis *axis = walk_axis(walk, level);
        walk_move(axis, axis->low + (index ? index % counts[level] * axis->step : 0));
        index = index ? index / counts[level] : 0;
    }
}

WALK void walk_on(Walk *walk) {
    walk->left--;
    for (int level = 0; level < AXIS_COUNT; level++) {
        Axis *axis = walk_axis(walk, level);
        int wraps = axis->end == axis->high;
        walk_move(axis, wraps ? axis->low : axis->end);
        if (!wraps)
            return;
    }
}
