// SPDX-License-Identifier: GPL-2.0-only
/*
 * Tests of fastiovd, from user space, with results in TAP. Run it as root while
 * nothing else uses huge pages. It leaves a pool of POOL pages behind.
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <glob.h>
#include <linux/mempolicy.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define CONTROLS	"/sys/kernel/mm/fastiovd/"
#define HUGETLB		"/sys/kernel/mm/hugepages/hugepages-2048kB/"
#define HUGE_SIZE	(2UL << 20)
#define POOL		8
#define MARKER		0xa5
#define PATIENCE_S	300

/* Each test is a process of its own, so a failure or a SIGBUS ends only that test. */
static void check(bool holds, const char *text, int line)
{
	if (holds)
		return;
	printf("# line %d: %s\n", line, text);
	exit(1);
}

#define expect(condition) check(condition, #condition, __LINE__)

static void set(const char *path, long value)
{
	int fd = open(path, O_WRONLY);

	expect(fd >= 0 && dprintf(fd, "%ld", value) > 0);
	close(fd);
}

/* The sum of one count over all NUMA nodes. */
static long count(const char *name)
{
	long sum = 0, value;
	char pattern[128];
	glob_t files;

	snprintf(pattern, sizeof(pattern), CONTROLS "node*/%s", name);
	expect(!glob(pattern, 0, NULL, &files));
	for (size_t i = 0; i < files.gl_pathc; i++) {
		FILE *file = fopen(files.gl_pathv[i], "r");

		expect(file && fscanf(file, "%ld", &value) == 1);
		sum += value;
		fclose(file);
	}
	globfree(&files);
	return sum;
}

static void wait_until_known_zero(long pages)
{
	while (count("known_zero") != pages)
		usleep(10000);
}

static int new_file(int pages)
{
	int fd = memfd_create("selftest", MFD_HUGETLB);

	expect(fd >= 0 && !ftruncate(fd, pages * HUGE_SIZE));
	return fd;
}

/* Maps a file, and closes it: the pages are freed with the mapping. */
static char *map_file(int fd, int pages, int flags)
{
	char *memory = mmap(NULL, pages * HUGE_SIZE, PROT_READ | PROT_WRITE, flags, fd, 0);

	expect(memory != MAP_FAILED);
	close(fd);
	return memory;
}

static char *by_fault(int pages)
{
	return map_file(new_file(pages), pages, MAP_SHARED | MAP_POPULATE);
}

static char *by_fallocate(int pages)
{
	int fd = new_file(pages);

	expect(!fallocate(fd, 0, 0, pages * HUGE_SIZE));
	return map_file(fd, pages, MAP_SHARED);
}

static bool holds_only(const char *memory, int pages, char byte)
{
	return memory[0] == byte && !memcmp(memory, memory + 1, pages * HUGE_SIZE - 1);
}

static void soil_and_free(char *memory, int pages)
{
	memset(memory, MARKER, pages * HUGE_SIZE);
	expect(!munmap(memory, pages * HUGE_SIZE));
}

static void expect_whole_pool(char *(*allocate)(int), long skipped, long on_demand)
{
	skipped += count("clears_skipped");
	on_demand += count("zeroed_on_demand");
	expect(holds_only(allocate(POOL), POOL, 0));
	expect(count("clears_skipped") == skipped);
	expect(count("zeroed_on_demand") == on_demand);
	expect(count("known_zero") == 0);
}

static void expect_worker_zeroes_for(char *(*allocate)(int))
{
	long zeroed = count("zeroed_idle");

	soil_and_free(by_fault(POOL), POOL);
	set(CONTROLS "paused", 0);
	wait_until_known_zero(POOL);
	expect(count("zeroed_idle") == zeroed + POOL);
	expect_whole_pool(allocate, POOL, 0);
}

static void a_fault_skips_the_clearing_of_a_page_zeroed_in_idle_time(void)
{
	expect_worker_zeroes_for(by_fault);
}

static void fallocate_skips_the_clearing_of_a_page_zeroed_in_idle_time(void)
{
	expect_worker_zeroes_for(by_fallocate);
}

static void a_fault_clears_a_page_that_came_back_dirty(void)
{
	soil_and_free(by_fault(POOL), POOL);
	expect_whole_pool(by_fault, 0, POOL);
}

static void fallocate_clears_a_page_that_came_back_dirty(void)
{
	soil_and_free(by_fallocate(POOL), POOL);
	expect_whole_pool(by_fallocate, 0, POOL);
}

static void allocation_prefers_a_marked_page_to_one_just_freed(void)
{
	long on_demand = count("zeroed_on_demand");

	soil_and_free(by_fault(1), 1);
	expect(count("known_zero") == POOL - 1);
	expect(holds_only(by_fault(1), 1, 0));
	expect(count("zeroed_on_demand") == on_demand);
}

/* A copy-on-write page leaves the pool marked, and nobody asks to clear it. */
static void a_page_that_held_a_copy_comes_back_dirty(void)
{
	int fd = new_file(1);
	char *original = map_file(dup(fd), 1, MAP_SHARED | MAP_POPULATE);

	soil_and_free(map_file(fd, 1, MAP_PRIVATE), 1);
	soil_and_free(original, 1);
	expect_whole_pool(by_fault, POOL - 2, 2);
}

static void a_page_that_left_the_pool_comes_back_unmarked(void)
{
	set(HUGETLB "nr_hugepages", 0);
	expect(count("known_zero") == 0);
	set(HUGETLB "nr_hugepages", POOL);
	expect_whole_pool(by_fault, 0, POOL);
}

static void forgetting_drops_every_mark(void)
{
	set(CONTROLS "forget", 1);
	expect_whole_pool(by_fault, 0, POOL);
}

/* The whole pool is reserved, so one of the faults needs the very page that the worker holds. */
static void a_page_taken_from_the_worker_is_zero_and_stays_its_new_owners(void)
{
	set(CONTROLS "paused", 0);
	for (int round = 0; round < 16; round++) {
		long zeroed = count("zeroed_idle");
		char *memory;

		set(CONTROLS "forget", 1);
		while (count("zeroed_idle") == zeroed && count("known_zero") < POOL)
			usleep(100);
		memory = round % 2 ? by_fault(POOL) : by_fallocate(POOL);
		for (size_t at = 0; at < POOL * HUGE_SIZE; at += 4096) {
			expect(memory[at] == 0);
			memory[at] = (char)MARKER;
		}
		usleep(20000);
		for (size_t at = 0; at < POOL * HUGE_SIZE; at += 4096)
			expect(memory[at] == (char)MARKER);
		expect(!munmap(memory, POOL * HUGE_SIZE));
	}
}

/* Says whether the page went to the other of two nodes. */
static bool migrate(char *page)
{
	int from, to, now;

	expect(!syscall(SYS_move_pages, 0, 1, &page, NULL, &from, 0));
	to = !from;
	return !syscall(SYS_move_pages, 0, 1, &page, &to, &now, MPOL_MF_MOVE) && now == to;
}

/* The page that it moves to leaves the pool marked, and nobody asks to clear it. */
static void both_pages_of_a_migration_come_back_dirty(void)
{
	char *memory = by_fault(1);

	memset(memory, MARKER, HUGE_SIZE);
	expect(migrate(memory) && holds_only(memory, 1, (char)MARKER));
	soil_and_free(memory, 1);
	expect_whole_pool(by_fault, POOL - 2, 2);
}

static void disturb_pool_until_parent_ends(void)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	for (unsigned int round = 0; ; round++) {
		set(HUGETLB "nr_hugepages", POOL / 2 + round * 5 % POOL);
		if (round % 3 == 0)
			set(CONTROLS "forget", 1);
		set(CONTROLS "paused", round % 7 == 6);
		usleep(round % 5 * 3000);
	}
}

static void pages_are_zero_and_stay_their_owners_while_the_pool_is_resized(void)
{
	long zeroed = count("zeroed_idle"), skipped = count("clears_skipped");
	pid_t disturber = fork();

	if (!disturber)
		disturb_pool_until_parent_ends();
	/* It goes on until the worker has had its part. */
	for (int round = 0; round < 64 || count("zeroed_idle") < zeroed + 64 ||
			    count("clears_skipped") < skipped + 16; round++) {
		char *memory = round % 2 ? by_fault(2) : by_fallocate(2);

		expect(holds_only(memory, 2, 0));
		memset(memory, MARKER, 2 * HUGE_SIZE);
		/* With one node, or no page free on the other, it stays. */
		migrate(memory);
		usleep(5000);
		expect(holds_only(memory, 2, (char)MARKER));
		expect(!munmap(memory, 2 * HUGE_SIZE));
	}
	expect(!kill(disturber, SIGKILL) && wait(NULL) == disturber);
	set(HUGETLB "nr_hugepages", POOL);
	set(CONTROLS "paused", 0);
	wait_until_known_zero(POOL);
	expect_whole_pool(by_fault, POOL, 0);
}

/* A test starts with every page marked, and the worker paused. */
static bool passes(void (*test)(void))
{
	int status;

	if (!fork()) {
		alarm(PATIENCE_S);
		/* From nothing, so that the nodes get equal shares. */
		set(HUGETLB "nr_hugepages", 0);
		set(HUGETLB "nr_hugepages", POOL);
		set(CONTROLS "paused", 0);
		wait_until_known_zero(POOL);
		set(CONTROLS "paused", 1);
		test();
		exit(0);
	}
	return wait(&status) > 0 && status == 0;
}

#define TEST(function) { #function, function, false }
#define TWO_NODE_TEST(function) { #function, function, true }

static const struct {
	const char *name;
	void (*run)(void);
	bool needs_two_nodes;
} tests[] = {
	TEST(a_fault_skips_the_clearing_of_a_page_zeroed_in_idle_time),
	TEST(fallocate_skips_the_clearing_of_a_page_zeroed_in_idle_time),
	TEST(a_fault_clears_a_page_that_came_back_dirty),
	TEST(fallocate_clears_a_page_that_came_back_dirty),
	TEST(allocation_prefers_a_marked_page_to_one_just_freed),
	TEST(a_page_that_held_a_copy_comes_back_dirty),
	TEST(a_page_that_left_the_pool_comes_back_unmarked),
	TEST(forgetting_drops_every_mark),
	TEST(a_page_taken_from_the_worker_is_zero_and_stays_its_new_owners),
	TEST(pages_are_zero_and_stay_their_owners_while_the_pool_is_resized),
	/* These come last, and a machine with one node ends before them. */
	TWO_NODE_TEST(both_pages_of_a_migration_come_back_dirty),
	{}
};

int main(void)
{
	bool two_nodes = !access(CONTROLS "node1", F_OK);
	int failures = 0, i;

	setvbuf(stdout, NULL, _IOLBF, 0);
	for (i = 0; tests[i].name && (two_nodes || !tests[i].needs_two_nodes); i++) {
		bool passed = passes(tests[i].run);

		printf("%s %d %s\n", passed ? "ok" : "not ok", i + 1, tests[i].name);
		failures += !passed;
	}
	printf("1..%d\n", i);
	set(CONTROLS "paused", 0);
	return failures != 0;
}
