#include "trace/format.h"

#include <libdeflate.h>
#include <string.h>

static uint32_t head_crc(const struct chunk_head *head, uint32_t file_id)
{
	return libdeflate_crc32(file_id, head, offsetof(struct chunk_head, head_crc));
}

void chunk_head_seal(struct chunk_head *head, uint32_t file_id, const void *body)
{
	memcpy(head->marker, CHUNK_MARKER, sizeof(head->marker));
	head->body_crc = libdeflate_crc32(0, body, head->stored_size);
	head->head_crc = head_crc(head, file_id);
}

bool chunk_head_is_valid(const struct chunk_head *head, uint32_t file_id)
{
	return memcmp(head->marker, CHUNK_MARKER, sizeof(head->marker)) == 0 &&
	       head->head_crc == head_crc(head, file_id);
}

bool chunk_body_is_valid(const struct chunk_head *head, const void *body)
{
	return head->body_crc == libdeflate_crc32(0, body, head->stored_size);
}
