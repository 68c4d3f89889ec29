/* The requests that /dev/fakegpu takes. Its module, tests/vm/fakegpu, has a render node too. */
#pragma once

#include <linux/ioctl.h>
#include <linux/types.h>

enum fakegpu_ring {
	FAKEGPU_GFX,
	FAKEGPU_SDMA,
	FAKEGPU_FOREIGN, /* of a driver other than amdgpu */
	FAKEGPU_COMPUTE, /* times a job out, and then skips all until FAKEGPU_RELEASE */
	FAKEGPU_RINGS,
};

#define FAKEGPU_PASID_BASE 32768 /* a job's pasid is this plus its submitter's pid */

struct fakegpu_job {
	__u32 ring;
	__u32 duration_us; /* 0: the job executes until FAKEGPU_RELEASE */
	__u32 after[2];	   /* handles of fences that it depends on, or 0 */
	__u32 vmid_after;  /* one more, which the driver adds only when the job is next */
	__u32 error;	   /* that the hardware ends it with */
};

struct fakegpu_move {
	__u32 bytes, from, to;
	__u32 is_empty; /* it has no pages in system memory */
};

struct fakegpu_interrupt {
	__u32 client, source, pasid;
	__u32 data[2];
	__u32 gc_version; /* as 0xMMmm */
};

/* These two return the handle of a fence: the job's, or one that no job signals. */
#define FAKEGPU_SUBMIT _IOW('G', 1, struct fakegpu_job)
#define FAKEGPU_NEW_FENCE _IO('G', 2)

/* These take a handle. */
#define FAKEGPU_SIGNAL _IO('G', 3)
#define FAKEGPU_WAIT _IO('G', 4)
#define FAKEGPU_SYNC_FILE _IO('G', 9) /* returns a descriptor */

/* Takes a doorbell's index, and returns the handle of a fence of that user-mode queue. */
#define FAKEGPU_USER_FENCE _IO('G', 10)

/* These take a ring. */
#define FAKEGPU_RELEASE _IO('G', 5)
#define FAKEGPU_FLUSH _IO('G', 6)

#define FAKEGPU_MOVE _IOW('G', 7, struct fakegpu_move)
#define FAKEGPU_INTERRUPT _IOW('G', 8, struct fakegpu_interrupt)
