/* What probing works out of a mapped file. The first request for each waits for the file. */
#pragma once

#include "binary/code/code.h"
#include "binary/code/hazards.h"
#include "binary/elf/dynamic.h"
#include "objects/mapped_file.h"
#include "probes/selection.h"

/* It changes as it is used, so each mode has its own. NULL if the file cannot be read. */
struct code *file_code(struct mapped_file *file, enum mode mode, struct error *error);

/* NULL if the file cannot be read. */
const struct usdt_notes *file_usdt_notes(struct mapped_file *file, struct error *error);

/* Appends the file's chosen functions and USDT sites. `code` is loaded only if there are any. */
int file_choose(struct mapped_file *file, bool is_executable, struct selection *selection,
		enum mode mode, struct code **code, chosen_list *chosen, struct error *error);

/* NULL if the file cannot be read. */
const struct dynamic *file_dynamic(struct mapped_file *file);
const struct dynamic *file_try_dynamic(struct mapped_file *file, struct error *error);

/* Never NULL. */
const struct hazards *file_hazards(struct mapped_file *file);

/* Likewise, by hazards_find_quickly(). */
const struct hazards *file_quick_hazards(struct mapped_file *file);
