#include "probes/file_examiner.h"

#include "base/alloc.h"
#include "probes/file_parts.h"
#include "probes/pattern_check.h"

/* Marks an entry of `hazards`, which could not be 0. */
#define HAZARDS_ARE_KNOWN (UINT64_C(1) << 32)

void file_examiner_clear(struct file_examiner *examiner)
{
	idmap_clear(&examiner->examined);
	idmap_clear(&examiner->wanted);
	idmap_clear(&examiner->hazards);
	idmap_clear(&examiner->notes);
	selection_free(examiner->selection);
}

void probed_file_free(struct probed_file *file)
{
	if (!file)
		return;
	vec_free(&file->functions);
	mapped_file_unref(file->file);
	free(file);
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
	examiner->choosing = NULL;
	examiner->done(examiner->context, job);
	idmap_foreach(entry, &job->targets)
		probed_process_free(entry->pointer);
	idmap_clear(&job->targets);
	probed_process_free(job->target);
	probed_file_free(job->file);
	vec_free(&job->facts);
	free(job);
}

static void start(struct file_examiner *examiner, const struct probed_process *target,
		  void (*work)(void *job), struct examination job)
{
	job.examiner = examiner;
	job.target = target ? probed_process_copy(target) : NULL;
	examiner->is_busy = true;
	mode_offload(examiner->host, work, finish, xmemdup(&job, sizeof(job)));
}

static struct mapped_file *open_file(void *pipeline, pid_t pid, const char *path)
{
	return pipeline_open_file(pipeline, pid, path);
}

static void search(void *context)
{
	struct examination *job = context;
	const struct mode_host *host = job->examiner->host;
	struct probed_process *target = job->target;
	struct file_opener opener = { open_file, host->pipeline };

	if (target->is_command) {
		CLEANUP(library_search_freep)
		struct library_search *search = library_search_new(opener, target->process->pid);

		job->result = library_search_add_command(search, host->target->command_path,
							 &target->expected, &job->error);
		target->execs_to_go = MAX(job->result, 0);
	}
	probed_process_find_named(target, job->examiner->selection, opener, target->process->pid);
}

bool file_examiner_search(struct file_examiner *examiner, struct probed_process *target)
{
	if (!target->is_command && !target->is_searched)
		target->is_searched = !probed_process_lacks_named(target, examiner->selection);
	if (target->is_searched)
		return false;
	if (!examiner->is_busy)
		start(examiner, target, search, (struct examination){ .is_search = true });
	return true;
}

static void add_facts(struct examination *job, struct mapped_file *file)
{
	const struct probe_tracker_ops *ops = job->examiner->ops;
	bool is_executable = file == probed_process_executable(job->target);

	if (ops->note && !idmap_get(&job->examiner->hazards, mapped_file_id(file)))
		vec_push(&job->facts, { mapped_file_id(file), file_hazards(file)->found,
					ops->note(file, is_executable) });
}

static void choose(void *context)
{
	struct examination *job = context;
	const struct file_examiner *examiner = job->examiner;
	struct probed_file *file = job->file;

	job->result = file_choose(file->file, job->is_executable, examiner->selection,
				  examiner->ops->mode, &file->code, &file->functions, &job->error);
	if (job->is_wanted)
		file->code = file_code(file->file, examiner->ops->mode, NULL);
	job->is_wanted = file->functions.count || (job->is_wanted && file->code);
	if (!job->is_wanted)
		return;
	/* The control thread will ask for this part, and must not wait for it. */
	file_dynamic(file->file);
	add_facts(job, file->file);
	examiner->ops->read_file(examiner->mode, file);
}

bool file_examiner_choose(struct file_examiner *examiner, const struct probed_process *target,
			  struct mapped_file *file)
{
	struct examination job = { .is_executable = file == probed_process_executable(target) };
	uint64_t key = idmap_pair(mapped_file_id(file), job.is_executable);

	if (idmap_get(&examiner->examined, key) && file != examiner->choosing)
		return false;
	if (examiner->is_busy)
		return true;
	idmap_set(&examiner->examined, key, true);
	job.is_wanted = idmap_get(&examiner->wanted, mapped_file_id(file));
	if (!job.is_wanted &&
	    !selection_concerns(examiner->selection, mapped_file_path(file), job.is_executable))
		return false;
	job.file = xcalloc(1, sizeof(*job.file));
	job.file->file = examiner->choosing = mapped_file_ref(file);
	start(examiner, target, choose, job);
	return true;
}

static void find_hazards(void *context)
{
	struct examination *job = context;
	CLEANUP(file_list_clear) file_list files = probed_process_files(job->target);

	vec_foreach(file, &files)
		add_facts(job, *file);
}

bool file_examiner_find_hazards(struct file_examiner *examiner, const struct probed_process *target)
{
	CLEANUP(file_list_clear) file_list files = probed_process_files(target);

	vec_foreach(file, &files) {
		if (!examiner->ops->note || idmap_get(&examiner->hazards, mapped_file_id(*file)))
			continue;
		if (!examiner->is_busy)
			start(examiner, target, find_hazards, (struct examination){ 0 });
		return true;
	}
	return false;
}

static void check(void *context)
{
	struct examination *job = context;

	job->result = pattern_check(job->examiner->host, job->examiner->selection, &job->targets,
				    &job->error);
}

void file_examiner_check(struct file_examiner *examiner, const struct idmap *targets)
{
	struct examination job = { 0 };

	idmap_foreach(entry, targets)
		idmap_set_pointer(&job.targets, entry->key, probed_process_copy(entry->pointer));
	start(examiner, NULL, check, job);
}
