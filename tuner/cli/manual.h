/* The man page and the bash completion, as they follow from the commands' structures. */
#pragma once

#include "base/text.h"

void manual_page(Text *text);
void manual_bash_completion(Text *text);
