/* accuracy.html: one self-contained page, of bounded size, with the charts of a measurement. */
#pragma once

#include "tuner/accuracy/causes.h"

/* Appends the whole page. SUBJECT says which models were compared, and with what arithmetic. */
void accuracy_format_html(const char *subject, const Pairing *pairing, const Accuracy *accuracy,
                          const Causes *causes, Text *text);
