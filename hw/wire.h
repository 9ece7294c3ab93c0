/* Programs, candidates and timings as JSON. Blobs are named by the hash of their content and travel
 * beside it. Whoever asks for JSON deletes it. */
#pragma once

#include "hw/device.h"

enum { BLOB_NAME_SIZE = 17 };

/* Distinct blobs, all borrowed. A zeroed list is empty and ready; its owner frees ITEMS. */
typedef struct {
    Blob **items;
    int count;
    bool owned; /* it holds a reference to each item, which sending gives up, leaving NULL */
} BlobList;

void blob_name(Blob *blob, char name[BLOB_NAME_SIZE]);
Blob *blob_list_find(const BlobList *blobs, const char *name);

/* Writers add the blobs that they name to BLOBS; readers look for them there. A reader validates
 * what it read, and its caller frees PROGRAM even after a failure. */
cJSON *program_to_json(const Program *program, BlobList *blobs);
bool program_from_json(const cJSON *json, const BlobList *blobs, Program *program, Error *error);
cJSON *candidate_to_json(const Candidate *candidate, BlobList *blobs);
bool candidate_from_json(const cJSON *json, const BlobList *blobs, Program *program,
                         Candidate *candidate, Error *error);

extern const Field run_option_fields[], dma_count_fields[];

cJSON *timing_options_to_json(const TimingOptions *options);
bool timing_options_from_json(const cJSON *json, TimingOptions *options, Error *error);
cJSON *timing_to_json(const Timing *timing);
bool timing_from_json(const cJSON *json, Timing *timing, Error *error);
