/* What tells a tracefs uprobe event which of its probes was hit. */
#pragma once

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct trace_event___probe {
	int type; /* the id in tracefs */
};

struct trace_event_call___probe {
	struct trace_event___probe event;
};

struct trace_probe_event___probe {
	struct trace_event_call___probe call;
};

struct trace_probe___probe {
	struct trace_probe_event___probe *event;
};

struct trace_uprobe___probe {
	unsigned long offset;
	struct trace_probe___probe tp;
};

struct uprobe_dispatch_data___probe {
	struct trace_uprobe___probe *tu;
};

struct uprobe_task___probe {
	unsigned long vaddr; /* while a handler runs, the address of its uprobe_dispatch_data */
};

struct task_struct___probe {
	struct uprobe_task___probe *utask;
};

#pragma clang attribute pop
