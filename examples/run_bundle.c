/* Runs a bundle with libnputune-rt, times it, and writes each output to output-N.raw.
 *
 *     cc run_bundle.c -o run_bundle $(pkg-config --cflags --libs nputune-rt)
 *     ./run_bundle [-e] [-n RUNS] [-d SIZE]... MODEL.bundle INPUT...
 *
 * -e runs an RK3588 bundle on the emulator. Each -d gives the next symbol's size. An INPUT is a raw
 * or .npy file in the model's own type and shape. */
#define _POSIX_C_SOURCE 200809L /* NOLINT(bugprone-reserved-identifier) */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include <nputune_rt.h>

enum { MAX_SIZES = 8, MAX_RUNS = 10000, WARM_UP = 2 };

static void check(int ok, const char *what, const char *why) {
    if (!ok) {
        fprintf(stderr, "%s: %s\n", what, why);
        exit(1);
    }
}

static void must(NputuneStatus status) {
    check(status == NPUTUNE_OK, "run_bundle", nputune_error());
}

/* A .npy file's header is skipped, not checked. */
static void read_input(const char *path, const NputuneTensor *input) {
    unsigned char start[10] = {0};
    FILE *file = fopen(path, "rb");
    check(file != NULL, path, "cannot open it");
    int is_npy = fread(start, sizeof start, 1, file) && memcmp(start, "\223NUMPY", 6) == 0;
    long skipped = is_npy ? (start[6] == 1 ? 10 : 12) + start[8] + 256 * start[9] : 0;
    check(fseek(file, skipped, SEEK_SET) == 0 &&
              fread(input->data, 1, input->bytes, file) == input->bytes && fgetc(file) == EOF,
          path, "its size is not the input's");
    fclose(file);
}

static void write_output(int index, const NputuneTensor *output) {
    char path[32];
    snprintf(path, sizeof path, "output-%d.raw", index);
    FILE *file = fopen(path, "wb");
    check(file && fwrite(output->data, 1, output->bytes, file) == output->bytes && !fclose(file),
          path, "cannot write it");
    printf("%s: '%s', shape", path, output->name);
    for (int axis = 0; axis < output->rank; axis++)
        printf(" %lld", (long long)output->dims[axis]);
    printf("\n");
}

static double now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return 1e3 * (double)now.tv_sec + 1e-6 * (double)now.tv_nsec;
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void time_runs(NputuneModel *model, long runs) {
    static double ms[MAX_RUNS];
    for (long i = runs > 1 ? -WARM_UP : 0; i < runs; i++) {
        must(nputune_run(model));
        ms[i < 0 ? 0 : i] = 1e3 * nputune_run_seconds(model);
    }
    qsort(ms, (size_t)runs, sizeof *ms, ascending);
    printf("run: median %.4f ms, least %.4f ms (%s)\n", (ms[(runs - 1) / 2] + ms[runs / 2]) / 2,
           ms[0], nputune_time_source(model));
}

int main(int argc, char **argv) {
    NputuneOptions options = {.size = sizeof options};
    int64_t sizes[MAX_SIZES];
    int size_count = 0;
    long runs = 1;
    for (int option; (option = getopt(argc, argv, "en:d:")) != -1;)
        if (option == 'e')
            options.flags |= NPUTUNE_EMULATE;
        else if (option == 'd' && size_count < MAX_SIZES)
            sizes[size_count++] = strtoll(optarg, NULL, 10);
        else
            runs = option == 'n' ? strtol(optarg, NULL, 10) : 0;
    check(optind < argc && runs >= 1 && runs <= MAX_RUNS, "usage",
          "run_bundle [-e] [-n RUNS] [-d SIZE]... MODEL.bundle INPUT...");

    NputuneModel *model;
    double start = now_ms();
    must(nputune_open(argv[optind], &options, &model));
    if (size_count)
        must(nputune_set_sizes(model, sizes, size_count));
    printf("load: %.1f ms\n", now_ms() - start);

    for (int i = 0; i < nputune_input_count(model); i++) {
        check(optind + 1 + i < argc, nputune_input(model, i)->name, "this input needs a file");
        read_input(argv[optind + 1 + i], nputune_input(model, i));
    }
    time_runs(model, runs);
    for (int i = 0; i < nputune_output_count(model); i++)
        write_output(i, nputune_output(model, i));
    nputune_close(model);
    return 0;
}
