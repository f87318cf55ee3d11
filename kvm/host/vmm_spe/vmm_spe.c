// SPDX-License-Identifier: GPL-2.0-only
/*
 * Let the host's SPE session sample the guest of one thread.
 *
 * On a VHE host, EL2 owns the profiling buffer while an ordinary guest runs, and
 * PMSCR_EL1 decides whether the guest's EL1 and EL0 are sampled into it. The
 * host's driver programs only PMSCR_EL2, and KVM leaves PMSCR_EL1 alone. Records
 * go through the host's own mappings, so no page of the guest is pinned.
 *
 * The register is offered as a perf PMU with one event, which counts nothing: it
 * is set exactly while that event is on a CPU. So perf checks the privilege,
 * follows the thread through switches and migrations, takes the event off when
 * the thread dies or the file is closed, and holds the module until then.
 */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/cpu_pm.h>
#include <linux/cpuhotplug.h>
#include <linux/fdtable.h>
#include <linux/kvm_host.h>
#include <linux/magic.h>
#include <linux/module.h>
#include <linux/perf_event.h>

#include <asm/sysreg.h>
#include <asm/virt.h>

/* Their names differ between kernels. */
#define PMSCR_E0SPE	BIT(0)
#define PMSCR_E1SPE	BIT(1)
#define PMSCR_CX	BIT(3)
#define PMBIDR_P	BIT(4)

/* On the other CPUs, an access to PMSCR_EL1 is undefined, or traps to EL3. */
static struct cpumask spe_cpus;
static enum cpuhp_state online_state;

/* The exception return into the guest synchronizes the write. */
static void write_guest_pmscr(u64 value)
{
	if (cpumask_test_cpu(smp_processor_id(), &spe_cpus))
		write_sysreg_s(value, SYS_PMSCR_EL12);
}

/* Only a patched KVM gives guests SPE. Such a guest owns the buffer and PMSCR_EL1. */
static int is_vcpu_with_spe(const void *thread, struct file *file, unsigned int fd)
{
#ifdef KVM_ARM_VCPU_SPE
	struct kvm_vcpu *vcpu = file->private_data;
	const struct pid *runner;

	if (file->f_path.dentry->d_sb->s_magic != ANON_INODE_FS_MAGIC ||
	    !str_has_prefix(file->f_path.dentry->d_name.name, "kvm-vcpu:"))
		return false;

	/* A vCPU that has never run may yet be this thread's. */
	runner = rcu_access_pointer(vcpu->pid);
	return (!runner || runner == thread) && vcpu_has_feature(vcpu, KVM_ARM_VCPU_SPE);
#else
	return false;
#endif
}

static bool runs_guest_with_spe(struct task_struct *task)
{
	struct pid *thread = get_task_pid(task, PIDTYPE_PID);
	bool found;

	task_lock(task);
	found = iterate_fd(task->files, 0, is_vcpu_with_spe, thread);
	task_unlock(task);
	put_pid(thread);
	return found;
}

static int vmm_spe_event_init(struct perf_event *event)
{
	const struct perf_event_attr *attr = &event->attr;

	if (attr->type != event->pmu->type)
		return -ENOENT;

	/* An event of a whole CPU, or one that children inherit, would reach other VMs. */
	if (!(event->attach_state & PERF_ATTACH_TASK) || attr->inherit || attr->config)
		return -EINVAL;

	if (runs_guest_with_spe(event->hw.target))
		return -EOPNOTSUPP;

	/* As for the host's own EL2, perf has asked for more privilege unless exclude_kernel. */
	event->hw.config = PMSCR_CX | (attr->exclude_user ? 0 : PMSCR_E0SPE) |
			   (attr->exclude_kernel ? 0 : PMSCR_E1SPE);
	return 0;
}

static void vmm_spe_start(struct perf_event *event, int flags)
{
	write_guest_pmscr(event->hw.config);
}

static void vmm_spe_stop(struct perf_event *event, int flags)
{
	write_guest_pmscr(0);
}

static int vmm_spe_add(struct perf_event *event, int flags)
{
	if (flags & PERF_EF_START)
		vmm_spe_start(event, flags);
	return 0;
}

static void vmm_spe_read(struct perf_event *event)
{
}

static struct pmu vmm_spe_pmu = {
	.module		= THIS_MODULE,
	.task_ctx_nr	= perf_sw_context,
	/* A CPU has one register, so a thread has one event. */
	.capabilities	= PERF_PMU_CAP_EXCLUSIVE,
	.event_init	= vmm_spe_event_init,
	.add		= vmm_spe_add,
	.del		= vmm_spe_stop,
	.start		= vmm_spe_start,
	.stop		= vmm_spe_stop,
	.read		= vmm_spe_read,
};

/* PMSCR_EL1 resets to an UNKNOWN value, which might sample every guest. */
static int vmm_spe_cpu_online(unsigned int cpu)
{
	u64 dfr0 = read_sysreg(id_aa64dfr0_el1);

	if (cpuid_feature_extract_unsigned_field(dfr0, ID_AA64DFR0_EL1_PMSVer_SHIFT) &&
	    !(read_sysreg_s(SYS_PMBIDR_EL1) & PMBIDR_P))
		cpumask_set_cpu(cpu, &spe_cpus);
	write_guest_pmscr(0);
	return 0;
}

/* A deep idle state resets the CPU too. The idle task has no event. */
static int vmm_spe_cpu_pm(struct notifier_block *block, unsigned long action, void *unused)
{
	if (action == CPU_PM_EXIT)
		write_guest_pmscr(0);
	return NOTIFY_OK;
}

static struct notifier_block vmm_spe_pm_block = { .notifier_call = vmm_spe_cpu_pm };

static int __init vmm_spe_init(void)
{
	int ret;

	if (!is_kernel_in_hyp_mode()) {
		pr_err("the host does not run with VHE\n");
		return -ENODEV;
	}

	ret = cpuhp_setup_state(CPUHP_AP_ONLINE_DYN, "perf/vmm_spe:online", vmm_spe_cpu_online,
				NULL);
	if (ret < 0)
		return ret;
	online_state = ret;

	if (cpumask_empty(&spe_cpus)) {
		pr_err("no CPU has SPE, or the firmware keeps it\n");
		ret = -ENODEV;
		goto remove_state;
	}

	ret = cpu_pm_register_notifier(&vmm_spe_pm_block);
	if (ret)
		goto remove_state;

	ret = perf_pmu_register(&vmm_spe_pmu, KBUILD_MODNAME, -1);
	if (!ret)
		return 0;

	cpu_pm_unregister_notifier(&vmm_spe_pm_block);
remove_state:
	cpuhp_remove_state(online_state);
	return ret;
}
module_init(vmm_spe_init);

static void __exit vmm_spe_exit(void)
{
	perf_pmu_unregister(&vmm_spe_pmu);
	cpu_pm_unregister_notifier(&vmm_spe_pm_block);
	cpuhp_remove_state(online_state);
}
module_exit(vmm_spe_exit);

MODULE_DESCRIPTION("Sample a KVM guest in the host's Arm SPE session");
MODULE_LICENSE("GPL");
MODULE_SOFTDEP("pre: arm_spe_pmu");
