/* Assertions. The compiler checks plain loads and stores; those of assembly go through TOUCH. */
#define CHECKED
#define TOUCH(address, size, write) checked_access(address, size, write)
#define __builtin_memcpy(...) checked_copy(__VA_ARGS__)
#define UNCHECKED static __attribute__((noinline, unused, no_sanitize("kernel-address")))
#define HALF_OVERFLOW 65520 /* the least size that rounds to an infinite half */

void *checked_access(const void *address, unsigned long size, int write);
void checked_refuse(const char *what, const void *place, double value, double low, double high);

UNCHECKED void checked_copy(void *to, const void *from, unsigned long size) {
    TOUCH(from, size, 0), TOUCH(to, size, 1);
    while (size--)
        ((volatile char *)to)[size] = ((const char *)from)[size];
}

UNCHECKED long checked_index(long index, long low, long high, const void *tensor) {
    if (index < low || index > high)
        checked_refuse("range: index", tensor, index, low, high);
    return index;
}

/* A value that is infinite or NaN already may stay so. */
UNCHECKED void checked_half(double value, const void *place) {
    if (__builtin_fabs(value) >= HALF_OVERFLOW && __builtin_fabs(value) < __builtin_inf())
        checked_refuse("range: fp16 value", place, value, -65504, 65504);
}

/* A layer's results are finite. */
UNCHECKED void checked_results(const void *values, int count, const char *place) {
    for (const float *value = values; count--; value++, place += 2)
        if (!(__builtin_fabs(*value) < HALF_OVERFLOW))
            checked_refuse("range: fp16 value", place, *value, -65504, 65504);
}

/* The conversion drops the fraction. */
UNCHECKED void checked_integer(double value, double low, double high, const void *place) {
    if (!(value - low > -1 && value - high < 1))
        checked_refuse("range: value cast to an integer", place, value, low, high);
}

/* Any number saturates. */
UNCHECKED void checked_quantised(double value, double low, double high, const void *place) {
    if (value != value)
        checked_refuse("range: quantised value", place, value, low, high);
}
