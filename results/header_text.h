/* The parts of a C header that are the same for every table. In them @ stands for the prefix, and
 * $ for the prefix in capitals. */
#pragma once

extern const char header_types[], header_entry_type[], header_makers[], header_finders[];
