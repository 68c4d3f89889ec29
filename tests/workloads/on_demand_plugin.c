/* A library for on_demand.c, in two versions. */
#ifndef VERSION
#define VERSION 1
#endif

int plugin_work(void);

#if VERSION == 2
int plugin_extra(int number);
int plugin_extra(int number)
{
	return number * number + 3;
}
#endif

int plugin_work(void)
{
	return VERSION;
}
