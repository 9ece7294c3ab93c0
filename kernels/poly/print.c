#include "kernels/poly/print.h"

#include <stdlib.h>

#include <isl/printer.h>

void poly_print_notation(const char *title, char *notation, Text *text) {
    text_printf(text, "%s:\n  ", title);
    for (const char *at = notation; at && *at; at++)
        text_printf(text, "%c%s", *at, *at == ';' ? "\n   " : "");
    text_printf(text, "\n");
    free(notation);
}

bool poly_print_tree(isl_schedule *schedule, Text *text) {
    if (!schedule)
        return false;
    isl_printer *printer = isl_printer_to_str(isl_schedule_get_ctx(schedule));
    printer = isl_printer_set_yaml_style(printer, ISL_YAML_STYLE_BLOCK);
    printer = isl_printer_print_schedule(printer, schedule);
    char *yaml = isl_printer_get_str(printer);
    bool ok = yaml != NULL;
    if (ok)
        text_printf(text, "%s", yaml);
    free(yaml);
    isl_printer_free(printer);
    isl_schedule_free(schedule);
    return ok;
}
