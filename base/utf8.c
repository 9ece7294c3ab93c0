#include "base/utf8.h"

#include <stdint.h>

/* Of the character that starts at BYTES, which end with a NUL; 0 if it is not valid. */
static int character_length(const unsigned char *bytes) {
    static const uint32_t least[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    if (bytes[0] < 0x80)
        return 1;
    if (bytes[0] < 0xc0 || bytes[0] >= 0xf8)
        return 0;
    int length = bytes[0] < 0xe0 ? 2 : bytes[0] < 0xf0 ? 3 : 4;
    uint32_t code = bytes[0] & (0x7fU >> length);
    for (int i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (bytes[i] & 0x3fU);
    }
    bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
    return code >= least[length] && code <= 0x10ffff && !is_surrogate ? length : 0;
}

bool utf8_is_valid(const char *text) {
    for (int length; *text; text += length) {
        length = character_length((const unsigned char *)text);
        if (!length)
            return false;
    }
    return true;
}

void utf8_repair(Text *text) {
    Text repaired = {0};
    size_t copied = 0;
    for (size_t at = 0; at < text->length;) {
        int length = character_length((const unsigned char *)text->data + at);
        if (!length) {
            text_append(&repaired, text->data + copied, at - copied);
            text_printf(&repaired, "\uFFFD");
            copied = at + 1;
        }
        at += length ? length : 1;
    }
    if (!copied)
        return;
    text_append(&repaired, text->data + copied, text->length - copied);
    text_free(text);
    *text = repaired;
}
