// SPDX-License-Identifier: Apache-2.0
/* Starts the rounds, and after each looks for what the kernel said and what it still holds. */
#include "fuzz.h"

#include <fcntl.h>
#include <getopt.h>
#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <syslog.h>

#include "base/loop.h"

#define EXIT_FINDING 1
#define EXIT_USAGE   2

#define HANG_SECONDS	500
#define PROGRESS_NS	(10 * NS_PER_SEC)
#define POLL_US		20000
#define LEAK_POLLS	100
#define TOP_TABLE_PAGES 2

static const char *const action_names[NR_ACTIONS] = {
	[ACTION_PIN] = "pin",		[ACTION_UNPIN] = "unpin",
	[ACTION_REVOKE] = "revoke",	[ACTION_MEMSLOT] = "memslot",
	[ACTION_MUNMAP] = "munmap",	[ACTION_MPROTECT] = "mprotect",
	[ACTION_MADVISE] = "madvise",	[ACTION_MIGRATE] = "migrate",
	[ACTION_FORK] = "fork",		[ACTION_SET_UP] = "set-up",
	[ACTION_LIMIT] = "limit",	[ACTION_INJECT] = "inject",
	[ACTION_REGISTER] = "register", [ACTION_RESET] = "reset",
	[ACTION_TOUCH] = "touch",	[ACTION_NO_MEMORY] = "no-memory",
	[ACTION_DIE] = "die",		[ACTION_SWITCH] = "switch",
};

static struct {
	uint64_t seed, seconds, rounds, actions;
	bool replay;
} options = { .seconds = UINT32_MAX, .rounds = UINT64_MAX, .actions = UINT64_MAX };

struct tally *tally;

bool is_wanted(enum action action)
{
	return options.actions & BIT(action);
}

int count(enum action action, long ret)
{
	(ret < 0 ? tally->failed : tally->succeeded)[action]++;
	return ret < 0 ? errno : 0;
}

void finding(const char *format, ...)
{
	char text[512];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	printf("finding: %s\n", text);
	_exit(EXIT_FINDING);
}

static __attribute__((noreturn)) void refuse(const char *what, const char *cure)
{
	fprintf(stderr, "lab-host-abi-fuzz: %s\n     %s\n", what, cure);
	exit(EXIT_USAGE);
}

static uint64_t parse_number(const char *text)
{
	char *end;
	uint64_t value = strtoull(text, &end, 10);

	if (end == text || *end)
		refuse("an option's value is not a number", "write it in decimal digits");
	return value;
}

static uint64_t parse_actions(char *list)
{
	uint64_t actions = 0;

	for (const char *name; (name = strsep(&list, ","));) {
		enum action action = 0;

		while (action < NR_ACTIONS && strcmp(name, action_names[action]) != 0)
			action++;
		if (action == NR_ACTIONS && *name)
			refuse("--actions names an unknown action", "see docs/fuzzing.md");
		actions |= BIT(action);
	}
	return actions;
}

static void parse_options(int argc, char **argv)
{
	static const struct option known[] = {
		{ "seed", required_argument, NULL, 's' },
		{ "seconds", required_argument, NULL, 't' },
		{ "rounds", required_argument, NULL, 'n' },
		{ "actions", required_argument, NULL, 'a' },
		{ "replay", no_argument, NULL, 'r' },
		{ 0 },
	};

	for (int option; (option = getopt_long(argc, argv, "", known, NULL)) != -1;) {
		if (option == 's')
			options.seed = parse_number(optarg);
		else if (option == 't')
			options.seconds = parse_number(optarg);
		else if (option == 'n')
			options.rounds = parse_number(optarg);
		else if (option == 'a')
			options.actions = parse_actions(optarg);
		else if (option == 'r')
			options.replay = true;
		else
			refuse("bad usage", "it takes --seed, --seconds, --rounds, --actions and "
					    "--replay");
	}
}

static bool is_in_lab(void)
{
	auto_close int fd = open("/proc/cmdline", O_RDONLY | O_CLOEXEC);
	char line[4096] = "";

	return read(fd, line, sizeof(line) - 1) > 0 && strstr(line, " rdinit=/lab/init ");
}

/* Those under /sys/kernel/debug exist only in the debug kernel. */
static void write_setting(const char *path, const char *value)
{
	auto_close int fd = open(path, O_WRONLY | O_CLOEXEC);

	if (fd >= 0 || errno != ENOENT)
		must(write(fd, value, strlen(value)));
}

static void prepare_host(void)
{
	static const char *const settings[][2] = {
		/* Live to report a warning. */
		{ "/proc/sys/kernel/panic_on_warn", "0" },
		{ "/sys/module/rcupdate/parameters/rcu_cpu_stall_suppress", "1" },
		{ "/sys/kernel/mm/ksm/run", "1" },
		{ "/sys/kernel/mm/transparent_hugepage/hugepages-64kB/enabled", "madvise" },
		{ "/sys/kernel/debug/failslab/verbose", "0" },
		{ "/sys/kernel/debug/failslab/ignore-gfp-wait", "N" },
		{ "/sys/kernel/debug/fail_page_alloc/verbose", "0" },
		{ "/sys/kernel/debug/fail_page_alloc/ignore-gfp-wait", "N" },
		{ "/sys/kernel/debug/fail_page_alloc/ignore-gfp-highmem", "N" },
		{ "/sys/kernel/debug/fail_page_alloc/min-order", "0" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(settings); i++)
		write_setting(settings[i][0], settings[i][1]);
	/* NOLINTNEXTLINE(cert-env33-c) */
	require(!system("grep -q ram0 /proc/swaps || "
			"{ mkswap /dev/ram0 >/dev/null && swapon /dev/ram0; }"));
}

static bool is_harmless(const char *message)
{
	static const char *const texts[] = {
		/* The emulator is slow. */
		"hrtimer: interrupt took",
		"sched: DL replenish lagged",
		"sched: RT throttling",
		/* Mainline's words for a guest's access to unmapped memory, and for starve() */
		"Failed to find VMA for hva",
		"Huh VM_FAULT_OOM leaked",
		/* And for a VM whose descriptor number is that of one that a child still holds */
		"debugfs: duplicate directory",
		/* More of a message that has been judged already */
		" callbacks suppressed",
	};

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
		if (strstr(message, texts[i]))
			return true;
	}
	return false;
}

/* An allocator that starve() has made fail goes on with a stack and a survey of memory. */
static bool begins_allocation_report(const char *message)
{
	return strstr(message, ": vmalloc error: ") ||
	       strstr(message, ": page allocation failure: ");
}

/* A record is "PRIORITY,...;MESSAGE\n". Reports start with a rule, and their title follows. */
static void check_kernel_log(int kmsg)
{
	bool is_starved = false;
	char record[2048];

	for (ssize_t size; (size = read(kmsg, record, sizeof(record) - 1)) > 0 || errno == EPIPE;) {
		char *message;

		if (size <= 0)
			finding("the kernel's log overflowed");
		record[size] = '\0';
		message = strchr(record, ';') + 1;
		message[strcspn(message, "\n")] = '\0';
		is_starved |= begins_allocation_report(message);
		if (LOG_PRI(strtol(record, NULL, 10)) <=
			    (is_starved && !strstr(message, "WARNING") ? LOG_ERR : LOG_WARNING) &&
		    !is_harmless(message) && !strchr("=-", message[0]))
			finding("the kernel said: %s", message);
	}
}

static long vmstat(const char *format)
{
	return must(read_number("/proc/vmstat", format));
}

/*
 * Nothing else in the lab pins or locks memory. A dead process's files may take a moment.
 *
 * Without mainline's commit a3ca3bfd01b7, a KVM_CREATE_VM that a signal interrupts leaks the top
 * stage 2 table, whatever the VM was to be used for.
 */
static void check_leaks(void)
{
	static long lost_tables;
	long pins = 0, locked = 0, tables = 0;

	for (int i = 0; i < LEAK_POLLS; i++) {
		write_setting("/proc/sys/vm/stat_refresh", "1");
		pins = vmstat("nr_foll_pin_acquired %ld") - vmstat("nr_foll_pin_released %ld");
		locked = vmstat("nr_mlock %ld");
		tables = vmstat("nr_sec_page_table_pages %ld") - lost_tables;
		if (!pins && !locked && !tables)
			return;
		usleep(POLL_US);
	}
	if (!pins && !locked && tables > 0 && tables % TOP_TABLE_PAGES == 0 &&
	    tables / TOP_TABLE_PAGES <= tally->unborn_vms) {
		printf("the round died inside KVM_CREATE_VM, which leaked %ld pages\n", tables);
		lost_tables += tables;
		return;
	}
	finding("pages left behind: %ld pinned, %ld locked, %ld of stage 2 tables", pins, locked,
		tables);
}

/* With no memory for a signal frame or for rseq, the kernel sends SIGSEGV. */
static bool is_our_doing(int signal)
{
	return signal == SIGKILL || (signal == SIGSEGV && tally->starving);
}

static void on_alarm(int signal)
{
}

/* The round's process, and the orphans that it leaves. Returns false if one reported a finding. */
static bool wait_for_round(void)
{
	bool clean = true;
	int status;

	must(sigaction(SIGALRM, &(struct sigaction){ .sa_handler = on_alarm }, NULL));
	alarm(HANG_SECONDS);
	while (wait(&status) > 0) {
		if (WIFEXITED(status))
			clean &= !WEXITSTATUS(status);
		else if (!is_our_doing(WTERMSIG(status)))
			finding("a process died of SIG%s", sigabbrev_np(WTERMSIG(status)));
	}
	if (errno == EINTR)
		finding("the round hangs");
	alarm(0);
	return clean;
}

static void print_progress(uint64_t rounds, uint64_t ns)
{
	unsigned long succeeded = 0, failed = 0;

	for (enum action action = 0; action < ACTION_NO_MEMORY; action++) {
		succeeded += tally->succeeded[action];
		failed += tally->failed[action];
	}
	printf("%" PRIu64 " s: %" PRIu64
	       " rounds, %lu calls succeeded, %lu failed, %lu KiB sampled\n",
	       ns / NS_PER_SEC, rounds, succeeded, failed, tally->sampled_bytes / KiB);
}

static void print_actions(void)
{
	const char *separator = "actions ";

	for (enum action action = 0; action < NR_ACTIONS; action++) {
		if (is_wanted(action)) {
			printf("%s%s", separator, action_names[action]);
			separator = ",";
		}
	}
	putchar('\n');
}

static void print_tally(void)
{
	printf("%-10s %10s %10s\n", "action", "succeeded", "failed");
	for (enum action action = 0; action < NR_ACTIONS; action++)
		printf("%-10s %10lu %10lu\n", action_names[action], tally->succeeded[action],
		       tally->failed[action]);
}

int main(int argc, char **argv)
{
	uint64_t start = clock_now_ns(), elapsed = 0, reported = 0, rounds = 0;
	int kmsg;

	if (!is_in_lab())
		refuse("this can crash the kernel, so it runs only in the lab",
		       "run tools/fuzz host-abi");
	parse_options(argc, argv);
	setlinebuf(stdout);
	open_kvm();
	prepare_host();
	kmsg = must(open("/dev/kmsg", O_RDONLY | O_NONBLOCK | O_CLOEXEC));
	must(lseek(kmsg, 0, SEEK_END));
	must(prctl(PR_SET_CHILD_SUBREAPER, 1));
	tally = mapped(mmap(NULL, sizeof(*tally), PROT_READ | PROT_WRITE,
			    MAP_SHARED | MAP_ANONYMOUS, -1, 0));

	print_actions();
	while (rounds < options.rounds && elapsed / NS_PER_SEC < options.seconds) {
		uint64_t seed = options.seed + (options.replay ? 0 : rounds);

		printf("round %" PRIu64 "\n", seed);
		if (!must(fork())) {
			play_round(seed);
			_exit(0);
		}
		if (!wait_for_round())
			return EXIT_FINDING;
		check_kernel_log(kmsg);
		check_leaks();
		rounds++;
		elapsed = clock_now_ns() - start;
		if (elapsed - reported >= PROGRESS_NS)
			print_progress(rounds, reported = elapsed);
	}
	check_kernel_log(kmsg);
	print_tally();
	print_progress(rounds, elapsed);
	return 0;
}
