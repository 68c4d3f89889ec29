#include "runtimes/ruby/layouts.h"

#include "base/macros.h"

#include <stddef.h>

/* From vm_core.h and internal/class.h. No patch release has changed them. */
/* clang-format off */
static const struct {
	uint32_t major, minor;
	struct ruby_layout layout;
} versions[] = {
	{ 3, 1, { .frame_size = 64, .body_lines = 120, .singleton_flag = 0x1000,
		  .class_form = RUBY_CLASS_TABLE, .first_line_shift = 1, .has_short_slots = 1 } },
	{ 3, 2, { .frame_size = 64, .body_lines = 112, .singleton_flag = 0x1000,
		  .class_form = RUBY_CLASS_SHAPE } },
	{ 3, 3, { .frame_size = 56, .body_lines = 112, .singleton_flag = 0x1000,
		  .class_form = RUBY_CLASS_FIELDS, .class_name = 152, .class_attached = 128 } },
	{ 3, 4, { .frame_size = 56, .body_lines = 112, .singleton_flag = 0x2000,
		  .class_form = RUBY_CLASS_FIELDS, .class_name = 152, .class_attached = 128 } },
	{ 4, 0, { .frame_size = 56, .body_lines = 112, .singleton_flag = 0x2000,
		  .class_form = RUBY_CLASS_FIELDS, .class_name = 152, .class_attached = 136 } },
};
/* clang-format on */

const struct ruby_layout *ruby_layout_of(uint32_t major, uint32_t minor)
{
	for (size_t i = 0; i < ARRAY_SIZE(versions); i++)
		if (versions[i].major == major && versions[i].minor == minor)
			return &versions[i].layout;
	return NULL;
}
