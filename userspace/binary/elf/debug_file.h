/* Finding the files that hold what was stripped from a binary. Private to binary/. */
#pragma once

#include "binary/elf/binary.h"
#include "binary/elf/elf_file.h"

#define SYSTEM_DEBUG_DIR "/usr/lib/debug"
#define MINI_DEBUG_MAX_SIZE (256 << 20)

struct binary {
	struct elf_file *file;
	struct debug_search search;
	const struct notifier *notifier;
	struct elf_file *debug, *shared;
	char *debug_path;
	bool debug_sought, shared_sought;
	bool is_settled; /* no other files than these three may be read */
};

/* What to call the binary in a notice. */
const char *binary_name(const struct binary *binary);

/* By build id or debuglink. The binary keeps it. NULL if there is none that matches. */
const struct elf_file *debug_file_find(struct binary *binary);

/* The binary itself or its debug file, whichever has line information; or NULL. */
const struct elf_file *debug_file_find_dwarf(struct binary *binary);

/* The part that dwz moved out of that one. The binary keeps it. NULL if there is none. */
const struct elf_file *debug_file_find_shared(struct binary *binary);

/* MiniDebugInfo, for the caller to free, or NULL. */
struct elf_file *debug_file_open_mini(struct binary *binary);
