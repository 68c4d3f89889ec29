/* Samples as weighted stacks. */
#pragma once

#include "analysis/profile.h"

extern const struct profile_type sampling_profile;
