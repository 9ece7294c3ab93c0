/* What a run may not leave behind. */
#pragma once

/* Gives this process's runs a temporary folder of their own, and makes it the parent of
 * whatever they orphan. For cmocka's group set-up. */
int remains_watch(void **state);

/* Fails unless all descendants end within some seconds, and the temporary folder is then empty. */
void assert_nothing_remains(void);

/* Fails if FOLDER/out holds a temporary file, or a store that fails SQLite's integrity check. */
void assert_results_intact(const char *folder);
void assert_store_intact(const char *folder);
