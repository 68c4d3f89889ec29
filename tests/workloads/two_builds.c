/*
 * A library for on_demand.c in two builds, without and with -DNEW. Where the old one has the starts
 * of instructions, the new one has their middles, so it cannot run with the old one's probes.
 */
#include "calls.h"

int plugin_work(void);

static volatile unsigned long sink;

#ifndef NEW
#define SMALL(name)                  \
	static TRACED int name(void) \
	{                            \
		sink += __LINE__;    \
		STAY();              \
		return 0;            \
	}

SMALL(plugin_a)
SMALL(plugin_b)
SMALL(plugin_c)
SMALL(plugin_d)
SMALL(plugin_e)
SMALL(plugin_f)

int plugin_work(void)
{
	return 1 + plugin_a() + plugin_b() + plugin_c() + plugin_d() + plugin_e() + plugin_f();
}
#else
#define MIX(k) sink = sink * 0x1f3d5b79a7c5e3UL + 0x2468ace13579bdUL * (k);
#define MIX_FOUR(k) MIX(k) MIX((k) + 1) MIX((k) + 2) MIX((k) + 3)

int plugin_work(void)
{
	sink = 1;
	MIX_FOUR(1) MIX_FOUR(5) MIX_FOUR(9) MIX_FOUR(13) return sink % 1000000007;
}
#endif
