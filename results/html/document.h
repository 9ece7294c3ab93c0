/* report.html: one self-contained page, of bounded size, from the store and no device. */
#pragma once

#include "hw/dma/simulator.h"
#include "results/table.h"

/* Runs a dma-npu's winner in the simulator. */
typedef bool Replay(const Hardware *hardware, const TableEntry *entry, DmaCounts *counts,
                    DmaTrace *trace, Error *error);

/* Appends the whole page. The same store always gives the same bytes. Without REPLAY, which may be
 * NULL, it has no timelines. */
bool report_format_html(Store *store, Replay *replay, Text *text, Error *error);
bool report_write_html(Store *store, Replay *replay, const char *folder, Error *error);
