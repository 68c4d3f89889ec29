#include "modes/calls/exit_rules.h"

#define NEVER_BY_RETURN_PROBE (FUNCTION_NEEDS_RETURN_ADDRESS | FUNCTION_ENTRY_REPEATS | FUNCTION_GO)

enum trust exit_trust(const struct exit_rules *rules, uint32_t hazards)
{
	/* A return probe on one stack makes the kernel forget those on any stack below it. */
	if (!rules->return_probes || hazards & HAZARD_SWITCHES)
		return TRUST_NONE;
	/* Only a guard can keep a return probe from the strangers that map the file. */
	if (rules->file_wide)
		return rules->guards ? TRUST_CLEAN : TRUST_NONE;
	if (hazards & (HAZARD_UNWINDS | HAZARD_UNKNOWN | HAZARD_PENDING))
		return TRUST_CLEAN;
	/* New code runs before we hear of it, so only a guard in the kernel is in time. */
	if (!rules->guards && hazards & (HAZARD_LOADS | HAZARD_EXECS))
		return TRUST_CLEAN;
	/* A child inherits the breakpoints, and the kernel does not ask the guard about it. */
	if (hazards & HAZARD_LOADS && hazards & HAZARD_FORKS)
		return TRUST_CLEAN;
	return TRUST_ALL;
}

enum exit_method exit_method(const struct exit_rules *rules, enum trust trust, uint32_t flags,
			     bool clean)
{
	enum exit_method fallback =
		flags & FUNCTION_EXITS_UNKNOWN ? EXIT_BY_NOTHING : EXIT_BY_SITES;

	if (trust == TRUST_NONE || flags & NEVER_BY_RETURN_PROBE)
		return fallback;
	/* The kernel nests only 64 return probes. */
	if (flags & FUNCTION_RECURSIVE && fallback == EXIT_BY_SITES)
		return fallback;
	if (clean)
		return rules->file_wide ? EXIT_BY_GUARDED_PROBE : EXIT_BY_RETURN_PROBE;
	if (trust == TRUST_ALL)
		return rules->guards ? EXIT_BY_GUARDED_PROBE : EXIT_BY_RETURN_PROBE;
	return fallback;
}
