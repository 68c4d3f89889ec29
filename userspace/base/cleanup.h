/* Variables that release what they hold when they go out of scope. */
#pragma once

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define CLEANUP(function) __attribute__((cleanup(function)))

/* Defines destroy##p, for `CLEANUP(thing_freep) struct thing *thing = NULL;`. */
#define DEFINE_CLEANUP(type, destroy)                                                    \
	static inline __attribute__((unused)) void destroy##p(__typeof__(type) *pointer) \
	{                                                                                \
		if (*pointer)                                                            \
			destroy(*pointer);                                               \
	}

/* Moves a pointer out of a variable, which then has nothing to release. */
#define TAKE(pointer)                                   \
	({                                              \
		__typeof__(pointer) taken_ = (pointer); \
		(pointer) = NULL;                       \
		taken_;                                 \
	})

static inline int take_fd(int *fd)
{
	int taken = *fd;

	*fd = -1;
	return taken;
}

static inline void freep(void *pointer)
{
	free(*(void **)pointer);
}

/* Also for plain calls: closes *fd if it is open, and leaves -1. */
static inline void closep(int *fd)
{
	if (*fd >= 0)
		close(take_fd(fd));
}

DEFINE_CLEANUP(FILE *, fclose)
DEFINE_CLEANUP(DIR *, closedir)

#define AUTO_FREE CLEANUP(freep)
#define AUTO_CLOSE CLEANUP(closep)
