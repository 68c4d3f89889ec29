#pragma once

#include "ctl/modes/mode.h"

/* The contended locks of a trace by the wall clock. */
report_section report_locks;
