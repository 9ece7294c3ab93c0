/* Names come from models, which may hold any bytes, and every file that we write is UTF-8. */
#pragma once

#include "base/text.h"

bool utf8_is_valid(const char *text);

/* Replaces each byte of TEXT that is no part of a valid character by U+FFFD. */
void utf8_repair(Text *text);
