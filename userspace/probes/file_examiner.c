#include "probes/file_examiner.h"

#include "base/alloc.h"
#include "probes/file_parts.h"
#include "probes/file_table.h"
#include "probes/pattern_check.h"

/* Marks an entry of `hazards`, which could not be 0. */
#define HAZARDS_ARE_KNOWN (UINT64_C(1) << 32)

void file_examiner_clear(struct file_examiner *examiner)
{
	idmap_clear(&examiner->hazards);
	idmap_clear(&examiner->notes);
	selection_free(examiner->selection);
}

uint32_t file_examiner_hazards(const struct file_examiner *examiner,
			       const struct probed_process *target)
{
	CLEANUP(file_list_clear) file_list files = probed_process_files(target);
	uint32_t hazards = probed_process_generates_code(target) ? HAZARD_UNKNOWN : 0;

	vec_foreach(file, &files)
		hazards |= idmap_get(&examiner->hazards, mapped_file_id(*file)) ?: HAZARD_PENDING;
	return hazards;
}

static void finish(void *context)
{
	struct examination *job = context;
	struct file_examiner *examiner = job->examiner;

	vec_foreach(facts, &job->facts) {
		idmap_set(&examiner->hazards, facts->id, facts->hazards | HAZARDS_ARE_KNOWN);
		idmap_set(&examiner->notes, facts->id, facts->note);
	}
	examiner->is_busy = false;
	examiner->done(examiner->owner, job);
	idmap_foreach(entry, &job->targets)
		probed_process_free(entry->pointer);
	idmap_clear(&job->targets);
	probed_process_free(job->target);
	tracked_file_free(job->file);
	vec_free(&job->facts);
	free(job);
}

static void start(struct file_examiner *examiner, void (*work)(void *job), struct examination job)
{
	job.examiner = examiner;
	examiner->is_busy = true;
	mode_offload(examiner->context->host, work, finish, xmemdup(&job, sizeof(job)));
}

static struct mapped_file *open_file(void *pipeline, pid_t pid, const char *path)
{
	return pipeline_open_file(pipeline, pid, path);
}

static void search(void *context)
{
	struct examination *job = context;
	const struct mode_host *host = job->examiner->context->host;
	struct probed_process *target = job->target;
	struct file_opener opener = { open_file, host->pipeline };
	size_t pattern_count;

	/* With no patterns, as for system calls alone, the command may be anything. */
	selection_patterns(job->examiner->selection, &pattern_count);
	if (target->is_command && pattern_count) {
		CLEANUP(library_search_freep)
		struct library_search *search = library_search_new(opener, target->process->pid);

		job->result = library_search_add_command(search, host->target->command_path,
							 &target->expected, &job->error);
		target->execs_to_go = MAX(job->result, 0);
	}
	probed_process_find_named(target, job->examiner->selection, opener, target->process->pid);
}

void file_examiner_search(struct file_examiner *examiner, const struct probed_process *target)
{
	start(examiner, search,
	      (struct examination){ .kind = EXAMINE_SEARCH,
				    .target = probed_process_copy(target) });
}

static void add_facts(struct examination *job, struct mapped_file *file, bool is_executable)
{
	const struct probe_tracker_ops *ops = job->examiner->context->ops;
	struct file_facts facts = { .id = mapped_file_id(file) };

	if (idmap_get(&job->examiner->hazards, facts.id))
		return;
	facts.hazards = (ops->note ? file_hazards(file) : file_quick_hazards(file))->found;
	facts.note = ops->note ? ops->note(file, is_executable) : 0;
	vec_push(&job->facts, facts);
}

static void choose(void *context)
{
	struct examination *job = context;
	const struct probe_tracker_ops *ops = job->examiner->context->ops;
	struct probed_file *file = &job->file->probed;

	job->result = file_choose(file->file, job->file->is_executable, job->examiner->selection,
				  ops->mode, &file->code, &file->functions, &job->error);
	if (job->is_wanted)
		file->code = file_code(file->file, ops->mode, NULL);
	job->is_wanted = file->functions.count || (job->is_wanted && file->code);
	if (!job->is_wanted)
		return;
	code_abandon_when(file->code, &job->examiner->context->host->is_closing);
	/* The control thread will ask for this part, and must not wait for it. */
	file_dynamic(file->file);
	add_facts(job, file->file, job->file->is_executable);
	tracked_file_describe(job->file);
	ops->read_file(job->examiner->context->mode, file);
}

void file_examiner_choose(struct file_examiner *examiner, struct mapped_file *file,
			  bool is_executable, bool is_wanted)
{
	struct tracked_file *tracked = xcalloc(1, sizeof(*tracked));

	tracked->probed.file = mapped_file_ref(file);
	tracked->context = examiner->context;
	tracked->is_executable = is_executable;
	start(examiner, choose,
	      (struct examination){
		      .kind = EXAMINE_CHOOSE, .file = tracked, .is_wanted = is_wanted });
}

static void find_hazards(void *context)
{
	struct examination *job = context;
	CLEANUP(file_list_clear) file_list files = probed_process_files(job->target);

	vec_foreach(file, &files)
		add_facts(job, *file, *file == probed_process_executable(job->target));
}

void file_examiner_find_hazards(struct file_examiner *examiner, const struct probed_process *target)
{
	start(examiner, find_hazards,
	      (struct examination){ .kind = EXAMINE_HAZARDS,
				    .target = probed_process_copy(target) });
}

static void check(void *context)
{
	struct examination *job = context;

	job->result = pattern_check(job->examiner->context->host, job->examiner->selection,
				    &job->targets, &job->error);
}

void file_examiner_check(struct file_examiner *examiner, const struct idmap *targets)
{
	struct examination job = { .kind = EXAMINE_CHECK };

	idmap_foreach(entry, targets)
		idmap_set_pointer(&job.targets, entry->key, probed_process_copy(entry->pointer));
	start(examiner, check, job);
}
