#pragma once

#include "analysis/explain/prediction.h"

/* Fills in each one's saving, by playing the subject's time again with that function halved. */
void replay(struct graph *graph, const struct subject *subject, struct predictions *predictions);
