# The names of all types in the BPF objects, for userspace/pipeline/kernel_types.c.

KERNEL_TYPES := userspace/pipeline/kernel_types

$(B)/obj/$(KERNEL_TYPES).o build/lint/$(KERNEL_TYPES).c.ok: $(GEN)/bpf_type_names.h

# Without the ___suffix that tells the variants of one kernel type apart.
$(GEN)/bpf_type_names.h: $(SKELETONS:.skel.h=.bpf.o)
	$(call say,GEN)
	$(Q)for object in $^; do $(BPFTOOL) btf dump file $$object || exit; done > $@.all
	$(Q)sed -nE "s/___\w*' /' /; s/^\S+ (STRUCT|UNION|ENUM|ENUM64|TYPEDEF) '(\w+)'.*/\"\2\",/p" \
		$@.all | LC_ALL=C sort -u > $@
