/* Turns a trace into requests that Pyroscope takes: one profile for each unit or container. */
#pragma once

#include "daemon/push/spool.h"

/* Spools them. If it fails, some may have been spooled and the rest are lost. */
int push_profile_spool(int trace_fd, struct spool *spool, struct error *error);
