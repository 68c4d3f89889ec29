/* The versions of V8 whose frames can be walked. */
#pragma once

#include "bpf/abi/events_node.h"

#include <stdint.h>

#define NODE_VERSIONS_KNOWN "Node 20, 22 or 24"

/* By V8's version, not Node's. NULL for any other. */
const struct node_layout *node_layout_of(uint32_t major, uint32_t minor);
