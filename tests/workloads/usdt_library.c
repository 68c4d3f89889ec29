/* A library with a USDT probe, for usdt_user.c. */
#include <sys/sdt.h>

void library_lookup(const char *name);

void library_lookup(const char *name)
{
	STAP_PROBE1(library, lookup, name);
}
