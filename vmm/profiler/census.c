// SPDX-License-Identifier: Apache-2.0
#include "vmm/profiler/census.h"

#include "vmm/profiler/confine.h"
#include "vmm/profiler/linux/task_list.h"

#define ATTEMPTS 4

struct census {
	struct link *link;
	struct linux_kernel kernel;
	struct task_layout layout;
	uint64_t scheduler, scheduler_end;
	struct buffer running; /* the samples of the vCPUs */
	struct buffer stack;   /* of one thread that is on none */
	census_fn *visit;
	void *opaque;
};

/* Copies of stacks: the RECORD_MEMORY records of a batch, from @start up to the next sample */
struct copies {
	const struct buffer *batch;
	size_t start;
};

static bool read_copies(const void *opaque, uint64_t address, uint64_t *word)
{
	const struct copies *copies = opaque;
	size_t at = copies->start;
	struct record record;

	while (record_next(copies->batch, &at, &record) && record.type == RECORD_MEMORY) {
		const struct memory_record *copy = record.data;

		if (record.size >= sizeof(*copy) + sizeof(*word) &&
		    address - copy->address <= record.size - sizeof(*copy) - sizeof(*word)) {
			*word = load_le(copy->bytes + (address - copy->address), sizeof(*word));
			return true;
		}
	}
	return false;
}

/* Step *@at over the next sample, and say where its @copies are. NULL at the end. */
static const struct sample_record *next_sample(const struct buffer *batch, size_t *at,
					       struct copies *copies)
{
	struct record record;

	*copies = (struct copies){ batch, *at };
	while (record_next(batch, at, &record)) {
		if (record.type == RECORD_SAMPLE && record.size == sizeof(struct sample_record))
			return record.data;
	}
	return NULL;
}

static int sample_vcpus(struct census *census, struct error *err)
{
	if (link_take_samples(census->link, false, &census->running) && census->running.size)
		return 0;
	return error_set(
		err, -ETIMEDOUT,
		"its vCPUs would not stand still\none may be waiting for the console's reader");
}

static int understand(struct census *census, struct error *err)
{
	struct linux_kernel *kernel = &census->kernel;
	const struct sample_record *sample;
	int ret = sample_vcpus(census, err);
	struct copies copies;

	if (ret < 0)
		return ret;
	for (size_t at = 0; (sample = next_sample(&census->running, &at, &copies));)
		linux_survey(kernel, &sample->hint);
	if (kernel->state != LINUX_UNDERSTOOD)
		return error_set(
			err, -ENOTSUP,
			"its kernel is not understood: %s\n"
			"it takes CONFIG_DEBUG_INFO_BTF, and on x86-64 CONFIG_KALLSYMS_ALL; "
			"vmm send sysrq-t and vmm dump do not",
			kernel->obstacle ?: "it is not Linux, or has only begun to boot");
	if (!linux_find_task_layout(kernel, &census->layout))
		return error_set(err, -ENOTSUP,
				 "its kernel keeps them in a way that is not known\n"
				 "try vmm send sysrq-t, or vmm dump");
	census->scheduler = linux_symbol(kernel, "__sched_text_start");
	census->scheduler_end = linux_symbol(kernel, "__sched_text_end");
	link_send_layout(census->link, &kernel->view.layout);
	return sample_vcpus(census, err);
}

static void unwind(struct census *census, struct registers registers, const struct copies *copies,
		   struct census_entry *entry)
{
	const struct stack_reader stack = { read_copies, copies };

	linux_unwind(&census->kernel, registers, &stack, &entry->chain);
}

/* The copy is good if the thread has not been on a CPU meanwhile. */
static void unwind_resting(struct census *census, struct census_entry *entry)
{
	const struct linux_view *view = &census->kernel.view;
	const uint64_t task = entry->task.address, size = view->layout.stack_size;

	for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
		uint64_t switches = linux_task_switches(view, &census->layout, task);
		struct registers registers = linux_saved_registers(view, &census->layout, task);
		struct memory_record *copy;

		census->stack.size = 0;
		copy = record_reserve(&census->stack, RECORD_MEMORY, sizeof(*copy) + size);
		entry->state = linux_task_state(view, &census->layout, task);
		if (!copy || !linux_read(view, entry->task.stack, copy->bytes, size))
			return;
		copy->address = entry->task.stack;
		if (linux_task_is_on_cpu(view, &census->layout, task) ||
		    linux_task_switches(view, &census->layout, task) != switches)
			continue;
		unwind(census, registers, &(struct copies){ &census->stack }, entry);
		return;
	}
}

/* As /proc's wchan. The innermost frame is the switch itself, which is not marked as theirs. */
static uint64_t find_wait(const struct census *census, const struct call_chain *chain)
{
	for (size_t i = 1; i < chain->depth; i++) {
		if (chain->addresses[i] < census->scheduler ||
		    chain->addresses[i] >= census->scheduler_end)
			return chain->addresses[i];
	}
	return 0;
}

static void report_running(struct census *census, const struct sample_record *sample,
			   const struct copies *copies)
{
	struct census_entry entry = {
		.task = sample->task,
		.parent = linux_parent_pid(&census->kernel.view, &census->layout,
					   sample->task.address),
		.state = 'R',
		.vcpu = (int)sample->vcpu,
		.in_user_mode = !sample->kernel.pc && sample->task.mm,
	};

	if (sample->kernel.pc)
		unwind(census, sample->kernel, copies, &entry);
	census->visit(census->opaque, &census->kernel, &entry);
}

static void report_resting(struct census *census, uint64_t task)
{
	struct census_entry entry = { .vcpu = -1 };

	if (!linux_read_task(&census->kernel.view, task, &entry.task))
		return;
	entry.parent = linux_parent_pid(&census->kernel.view, &census->layout, task);
	unwind_resting(census, &entry);
	entry.waits_at = entry.state == 'R' ? 0 : find_wait(census, &entry.chain);
	census->visit(census->opaque, &census->kernel, &entry);
}

/* Those on a vCPU come last, where a reader of a long list looks first. */
static bool report_all(struct census *census)
{
	struct table tasks = { 0 }, running = { 0 };
	const struct sample_record *sample;
	bool is_whole = false;
	struct copies copies;

	for (int attempt = 0; !is_whole && attempt < ATTEMPTS; attempt++) {
		table_clear(&tasks);
		is_whole = linux_list_tasks(&census->kernel.view, &census->layout, &tasks);
	}
	for (size_t at = 0; (sample = next_sample(&census->running, &at, &copies));)
		table_add(&running, &sample->task.address, sizeof(sample->task.address));
	for (uint32_t i = 0; i < tasks.count; i++) {
		uint64_t task = load_le(table_key(&tasks, i), sizeof(task));

		confine_watchdog();
		if (table_find(&running, &task, sizeof(task)) < 0)
			report_resting(census, task);
	}
	for (size_t at = 0; (sample = next_sample(&census->running, &at, &copies));) {
		if (sample->has_task)
			report_running(census, sample, &copies);
	}
	table_clear(&tasks);
	table_clear(&running);
	return is_whole;
}

int census_take(struct link *link, census_fn *visit, void *opaque, struct error *err)
{
	struct census census = {
		link, { .view.access = link_access(link) }, .visit = visit, .opaque = opaque
	};
	int ret = understand(&census, err);

	if (ret == 0)
		ret = !report_all(&census);
	if (link->fd < 0)
		ret = error_set(err, -ESRCH, "the VM has gone");
	linux_free(&census.kernel);
	buffer_free(&census.running);
	buffer_free(&census.stack);
	return ret;
}
