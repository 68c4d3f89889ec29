# The names of the system calls by their numbers, from the kernel's headers.

SYSTEM_CALLS := userspace/arch/$(ARCH)/system_calls

$(B)/obj/$(SYSTEM_CALLS).o build/lint/$(SYSTEM_CALLS).c.ok: \
	$(GEN)/system_calls_64.h $(GEN)/system_calls_32.h

$(GEN)/system_calls_%.h: mk/system_calls.mk
	$(call say,GEN)
	$(Q)$(CC) -dM -E -include asm/unistd_$*.h -x c /dev/null > $@.all
	$(Q)sed -nE 's/^#define __NR_(\w+) ([0-9]+)$$/[\2] = "\1",/p' $@.all | LC_ALL=C sort > $@
