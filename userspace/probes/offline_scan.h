/* The files of one process or program, looked at outside a capture. Needs no BPF. */
#pragma once

#include "probes/probed_process.h"

struct survey;

/* `notifier` is borrowed. A binary is a path, or the name of a program on PATH. */
int survey_pid(pid_t pid, const struct notifier *notifier, struct survey **out,
	       struct error *error);
int survey_binary(const char *binary, const struct notifier *notifier, struct survey **out,
		  struct error *error);
void survey_free(struct survey *survey);
DEFINE_CLEANUP(struct survey *, survey_free)

/* As a capture with this selection would see it. Lives as long as the survey. */
const struct followed *survey_process(struct survey *survey, const struct selection *selection);
