/* A compiler may call these two to set up a command, and a module has no C library. */
__attribute__((visibility("hidden"))) void *memset(void *to, int value, __SIZE_TYPE__ size) {
    for (volatile char *byte = to; size--;)
        *byte++ = (char)value;
    return to;
}

__attribute__((visibility("hidden"))) void *memcpy(void *to, const void *from, __SIZE_TYPE__ size) {
    for (__SIZE_TYPE__ i = 0; i < size; i++)
        ((volatile char *)to)[i] = ((const char *)from)[i];
    return to;
}
