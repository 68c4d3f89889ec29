/* Names for the addresses of the running kernel, its modules and BPF programs. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The program of bpf/lib/kernel_names.bpf.h, and the variable that it writes. */
struct kernel_names {
	int program;
	char *text;
};

struct kernel_symbol {
	const char *name;
	const char *module; /* NULL in the kernel proper */
	uint64_t within;    /* the function, so that it tells nothing of the kernel's layout */
};

/* The symbol's strings are valid until the next call. */
bool kernel_names_find(const struct kernel_names *names, uint64_t address,
		       struct kernel_symbol *symbol);

/* Cuts up "NAME+0xWITHIN/0xSIZE", with " [MODULE]" or without. False for a bare address. */
bool kernel_symbol_parse(char *text, struct kernel_symbol *symbol);
