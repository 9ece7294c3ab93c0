/* Small networks in float and in int8, with a flaw of the test's choosing, and their samples. */
#pragma once

typedef enum { FORM_FLOAT, FORM_QDQ, FORM_QOPERATOR } NetworkForm;
typedef enum { FLAW_NONE, FLAW_WEIGHTS, FLAW_COARSE_OUTPUT, FLAW_NARROW_OUTPUT } Flaw;

/* Convolutions "conv0" to "conv3", of which "conv1" has the flaw. A MaxPool follows it. Each of
 * these returns the path of a scratch file. The input is "x" and the output "y". */
const char *chain_network(NetworkForm form, Flaw flaw);

/* Boxes and scores under one scale in "inner", and again in "outer". */
const char *decode_network(NetworkForm form);

/* The folder, whose first file is 0.npy. */
const char *network_samples(void);
