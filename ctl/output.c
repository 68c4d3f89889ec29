#include "ctl/output.h"

#include "base/alloc.h"
#include "base/text.h"
#include "ctl/command.h"
#include "ctl/terminal/terminal.h"
#include "trace/reader.h"

#include <fcntl.h>
#include <sys/stat.h>

static bool is_trace(const char *path)
{
	CLEANUP(trace_reader_freep) struct trace_reader *reader = NULL;
	struct stat status;

	return stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
	       trace_reader_open(&path, 1, NULL, &reader, NULL) == 0;
}

static FILE *open_temporary(struct output *output, mode_t mode)
{
	const char *base = path_base(output->path);
	int fd;

	output->temporary =
		xasprintf("%.*s.tracectl-%d", (int)(base - output->path), output->path, getpid());
	fd = open(output->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
	if (fd >= 0)
		return fdopen(fd, "w");
	free(TAKE(output->temporary));
	return NULL;
}

/* Devices, pipes and links are written in place, as is a file in a folder that is not ours. */
static FILE *open_file(struct output *output)
{
	struct stat status;

	if (lstat(output->path, &status) < 0)
		return open_temporary(output, DEFFILEMODE);
	if (!S_ISREG(status.st_mode) || access(output->path, W_OK) < 0)
		return fopen(output->path, "we");
	return open_temporary(output, status.st_mode & ACCESSPERMS) ?: fopen(output->path, "we");
}

int output_open(struct output *output, const char *path, bool binary)
{
	*output = (struct output){ .stream = stdout };
	if (path && !streq(path, "-")) {
		if (is_trace(path))
			return print_error(
				"%s is a trace, and would be lost; choose another output", path);
		output->path = path;
		output->stream = open_file(output);
		if (!output->stream)
			return print_error("cannot write %s: %m; choose another output", path);
	}
	if (binary && isatty(fileno(output->stream))) {
		print_error("this format is binary; name a file with -o, or redirect the output");
		return output_close(output, EXIT_USAGE);
	}
	return EXIT_SUCCESS;
}

void output_make_private(const struct output *output)
{
	struct stat status;

	if (output->path && fstat(fileno(output->stream), &status) == 0 && S_ISREG(status.st_mode))
		fchmod(fileno(output->stream), S_IRUSR | S_IWUSR);
}

int output_check(const char *path, bool binary)
{
	struct output output;
	struct stat status;
	int result;

	/* Opening would empty what a link points to, or wait for a pipe's reader. */
	if (path && lstat(path, &status) == 0 && !S_ISDIR(status.st_mode) &&
	    access(path, W_OK) == 0 && !is_trace(path))
		return EXIT_SUCCESS;
	result = output_open(&output, path, binary);
	if (result == EXIT_SUCCESS)
		output_close(&output, EXIT_FAILURE);
	return result;
}

int output_check_trace(const char *command, const char *path)
{
	if (path && streq(path, "-"))
		return usage_error(command,
				   "a trace cannot go to standard output; name a file with -o");
	return EXIT_SUCCESS;
}

int output_close(struct output *output, int status)
{
	AUTO_FREE char *temporary = TAKE(output->temporary);
	bool failed;

	if (!output->path)
		return status;
	failed = ferror(output->stream);
	failed |= fclose(output->stream) != 0;
	if (status == EXIT_SUCCESS &&
	    (failed || (temporary && rename(temporary, output->path) < 0)))
		status = print_error("cannot write %s: %m; make room, or choose another output",
				     output->path);
	if (status != EXIT_SUCCESS && temporary)
		unlink(temporary);
	return status;
}
