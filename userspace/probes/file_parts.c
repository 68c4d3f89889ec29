#include "probes/file_parts.h"

#include "base/alloc.h"

static int load_code(struct binary *binary, void **part, struct error *error)
{
	return code_load(binary, (struct code **)part, error);
}

static void free_code(void *part)
{
	code_free(part);
}

static size_t measure_code(const void *part)
{
	return code_memory(part);
}

struct code *file_code(struct mapped_file *file, enum mode mode, struct error *error)
{
	static const struct file_part parts[MODE_COUNT] = {
		[0 ... MODE_COUNT - 1] = { .load = load_code,
					   .free = free_code,
					   .memory = measure_code,
					   .per_capture = true },
	};

	return mapped_file_part(file, &parts[mode], error);
}

static int load_usdt_notes(struct binary *binary, void **part, struct error *error)
{
	return usdt_notes_load(binary, (struct usdt_notes **)part, error);
}

static void free_usdt_notes(void *part)
{
	usdt_notes_free(part);
}

static size_t measure_usdt_notes(const void *part)
{
	return usdt_notes_memory(part);
}

const struct usdt_notes *file_usdt_notes(struct mapped_file *file, struct error *error)
{
	static const struct file_part part = { .load = load_usdt_notes,
					       .free = free_usdt_notes,
					       .memory = measure_usdt_notes };

	return mapped_file_part(file, &part, error);
}

static bool may_have_functions(struct mapped_file *file, bool is_executable,
			       const struct selection *selection)
{
	const char *path = mapped_file_path(file);
	const struct symbols *symbols;

	if (!selection_concerns_kind(selection, path, is_executable, false))
		return false;
	if (is_executable)
		return true;
	symbols = mapped_file_symbols(file);
	return symbols && selection_finds_any(selection, path, false, symbols);
}

int file_choose(struct mapped_file *file, bool is_executable, struct selection *selection,
		enum mode mode, struct code **code, chosen_list *chosen, struct error *error)
{
	const char *path = mapped_file_path(file);
	AUTO_VEC chosen_list sites = { 0 };

	if (selection_concerns_kind(selection, path, is_executable, true)) {
		const struct usdt_notes *notes = file_usdt_notes(file, error);

		if (!notes)
			return error_set(error, ENOEXEC, "cannot probe %s: %s", path, error->text);
		selection_choose_usdt(selection, path, is_executable, notes, &sites);
	}
	if (!sites.count && !may_have_functions(file, is_executable, selection))
		return 0;
	*code = file_code(file, mode, error);
	if (!*code)
		return error_set(error, ENOEXEC, "cannot probe %s: %s", path, error->text);
	selection_choose(selection, path, is_executable, *code, chosen);
	vec_foreach(site, &sites)
		vec_push(chosen, *site);
	return 0;
}

static int load_dynamic(struct binary *binary, void **part, struct error *error)
{
	return dynamic_load(binary, (struct dynamic **)part, error);
}

static void free_dynamic(void *part)
{
	dynamic_free(part);
}

static size_t measure_dynamic(const void *part)
{
	const struct dynamic *dynamic = part;

	return sizeof(*dynamic) + dynamic->needed.count * 64;
}

const struct dynamic *file_try_dynamic(struct mapped_file *file, struct error *error)
{
	static const struct file_part part = { .load = load_dynamic,
					       .free = free_dynamic,
					       .memory = measure_dynamic };

	return mapped_file_part(file, &part, error);
}

const struct dynamic *file_dynamic(struct mapped_file *file)
{
	return file_try_dynamic(file, NULL);
}

static int load_hazards(struct binary *binary, void **part, struct error *error)
{
	struct hazards hazards;
	int result = hazards_find(binary, &hazards, error);

	if (result == 0)
		*part = xmemdup(&hazards, sizeof(hazards));
	return result;
}

static int load_quick_hazards(struct binary *binary, void **part, struct error *error)
{
	struct hazards hazards;
	int result = hazards_find_quickly(binary, &hazards, error);

	if (result == 0)
		*part = xmemdup(&hazards, sizeof(hazards));
	return result;
}

static size_t measure_hazards(UNUSED const void *part)
{
	return sizeof(struct hazards);
}

static const struct hazards *hazards_part(struct mapped_file *file, const struct file_part *part)
{
	static const struct hazards none, unknown = { HAZARD_UNKNOWN, "cannot be read" };

	if (mapped_file_is_vdso(file))
		return &none;
	return mapped_file_part(file, part, NULL) ?: &unknown;
}

const struct hazards *file_hazards(struct mapped_file *file)
{
	static const struct file_part part = { .load = load_hazards,
					       .free = free,
					       .memory = measure_hazards };

	return hazards_part(file, &part);
}

const struct hazards *file_quick_hazards(struct mapped_file *file)
{
	static const struct file_part part = { .load = load_quick_hazards,
					       .free = free,
					       .memory = measure_hazards };

	return hazards_part(file, &part);
}
