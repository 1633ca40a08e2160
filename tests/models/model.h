/* SPDX-License-Identifier: MIT */
/* What the model PMUs share. tests/README.md states their behaviour. */
#include <linux/hrtimer.h>
#include <linux/module.h>
#include <linux/perf_event.h>
#include <linux/version.h>

MODULE_LICENSE("Dual MIT/GPL");

/* A sysfs file with fixed text, for a NULL-terminated list of attributes. */
#define TEXT_FILE(file, text)                                           \
	(&(&(struct perf_pmu_events_attr){                              \
		.attr = { .attr = { .name = file, .mode = 0444 },       \
			  .show = perf_event_sysfs_show },              \
		.event_str = text })->attr.attr)

/* A sysfs folder of such files, for a NULL-terminated list of groups. */
#define FOLDER(folder, ...)                                             \
	(&(struct attribute_group){                                     \
		.name = folder,                                         \
		.attrs = (struct attribute *[]){ __VA_ARGS__, NULL } })

/* Starts a count of `event` that follows the clock. */
static inline void clock_count_start(struct perf_event *event)
{
	local64_set(&event->hw.prev_count, ktime_get_mono_fast_ns());
	event->hw.state = 0;
}

/*
 * Adds `rate` for each microsecond since the last call. Both ends are rounded, not their
 * difference, so the total does not depend on how often it is read.
 */
static inline void clock_count_update(struct perf_event *event, u64 rate)
{
	u64 now, then;

	if (event->hw.state & PERF_HES_STOPPED)
		return;
	now = ktime_get_mono_fast_ns();
	then = local64_xchg(&event->hw.prev_count, now);
	local64_add(now * rate / NSEC_PER_USEC - then * rate / NSEC_PER_USEC, &event->count);
}

/* The kernel does not export perf_event_overflow, so the models look it up with a kprobe. */
#ifdef MODEL_SAMPLES
#include <asm/irq_regs.h>
#include <linux/kprobes.h>

static int (*overflow)(struct perf_event *, struct perf_sample_data *, struct pt_regs *);

static int find_overflow(void)
{
	struct kprobe probe = { .symbol_name = "perf_event_overflow", .flags = KPROBE_FLAG_DISABLED };
	int error = register_kprobe(&probe);

	if (error)
		return error;
	overflow = (void *)probe.addr;
	unregister_kprobe(&probe);
	return 0;
}
#endif
