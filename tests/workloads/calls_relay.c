/*
 * A C library that calls back: harmless in a C program, and thrown through in calls_relay_user.c.
 */
#include "calls.h"

TRACED void relay(void (*callback)(int), int round)
{
	callback(round);
	STAY();
}
