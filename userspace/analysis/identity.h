/* Numbers for a process and a thread that, unlike their ids, last through execs and new names. */
#pragma once

#include "base/hash.h"
#include "trace/reader.h"

static inline const struct trace_process *process_of(const struct trace_reader *reader,
						     uint32_t thread)
{
	return trace_process(reader, trace_thread(reader, thread)->process);
}

static inline uint64_t process_key(const struct trace_process *process)
{
	return hash_bytes(hash_u64(process->start_ns) + process->pid, process->host,
			  strlen(process->host));
}

static inline uint64_t thread_key(const struct trace_reader *reader, uint32_t thread)
{
	return hash_u64(process_key(process_of(reader, thread))) +
	       trace_thread(reader, thread)->tid;
}

/*
 * Processes that share a futex have it at one address if they were forked from one another. A
 * condition variable uses two words in turn.
 */
static inline uint64_t futex_key(const struct trace_reader *reader, uint32_t thread,
				 uint64_t address, bool is_shared)
{
	const struct trace_process *process = process_of(reader, thread);

	return hash_u64(address / sizeof(uint64_t)) +
	       (is_shared ? hash_bytes(0, process->host, strlen(process->host))
			  : process_key(process));
}
