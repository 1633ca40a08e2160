// SPDX-License-Identifier: MIT
/* Two uncore boxes in each package, which count time and follow their owner CPU. */
#include <linux/cpuhotplug.h>
#include <linux/module.h>
#include <linux/perf_event.h>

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

enum { TICKS = 1, BYTES, LEVEL, ENERGY };

static struct pmu boxes[2];
static struct cpumask owners;
static int hotplug_state;

/* The owner of the package of `cpu`, or nr_cpu_ids. */
static unsigned int owner_of(unsigned int cpu)
{
	unsigned int owner;

	for_each_cpu(owner, &owners)
		if (topology_physical_package_id(owner) == topology_physical_package_id(cpu))
			return owner;
	return nr_cpu_ids;
}

static int box_init(struct perf_event *event)
{
	struct perf_event *leader = event->group_leader;
	unsigned int owner;

	if (event->attr.type != event->pmu->type)
		return -ENOENT;
	if (is_sampling_event(event) || event->cpu < 0 || event->attr.config > 0xff)
		return -EINVAL;
	if (leader->pmu != event->pmu && !is_software_event(leader))
		return -EINVAL;
	owner = owner_of(event->cpu);
	if (owner >= nr_cpu_ids)
		return -EINVAL;
	event->cpu = owner;
	event->event_caps |= PERF_EV_CAP_READ_ACTIVE_PKG;
	event->hw.config = (event->pmu - boxes + 1) * (topology_physical_package_id(owner) + 1);
	return 0;
}

static void box_read(struct perf_event *event)
{
	if (event->attr.config == LEVEL)
		local64_set(&event->count, 100 * event->hw.config);
	else
		clock_count_update(event, event->hw.config);
}

static void box_start(struct perf_event *event, int flags)
{
	clock_count_start(event);
}

static void box_stop(struct perf_event *event, int flags)
{
	box_read(event);
	event->hw.state = PERF_HES_STOPPED | PERF_HES_UPTODATE;
}

static int box_add(struct perf_event *event, int flags)
{
	event->hw.state = PERF_HES_STOPPED | PERF_HES_UPTODATE;
	if (flags & PERF_EF_START)
		box_start(event, flags);
	return 0;
}

static int cpu_arrives(unsigned int cpu)
{
	if (owner_of(cpu) >= nr_cpu_ids)
		cpumask_set_cpu(cpu, &owners);
	return 0;
}

static int cpu_leaves(unsigned int cpu)
{
	unsigned int heir = cpumask_any_but(topology_core_cpumask(cpu), cpu);
	int box;

	if (!cpumask_test_and_clear_cpu(cpu, &owners) || heir >= nr_cpu_ids)
		return 0;
	cpumask_set_cpu(heir, &owners);
	for (box = 0; box < ARRAY_SIZE(boxes); box++)
		perf_pmu_migrate_context(&boxes[box], cpu, heir);
	return 0;
}

static ssize_t cpumask_show(struct device *device, struct device_attribute *file, char *page)
{
	return cpumap_print_to_pagebuf(true, page, &owners);
}
static DEVICE_ATTR_RO(cpumask);

static const struct attribute_group *files[] = {
	FOLDER(NULL, &dev_attr_cpumask.attr),
	FOLDER("format", TEXT_FILE("event", "config:0-7")),
	FOLDER("events",
	       TEXT_FILE("ticks", "event=0x01"),
	       TEXT_FILE("bytes", "event=0x02"),
	       TEXT_FILE("bytes.scale", "6.103515625e-5"),
	       TEXT_FILE("bytes.unit", "MiB"),
	       TEXT_FILE("level", "event=0x03"),
	       TEXT_FILE("level.snapshot", "1"),
	       TEXT_FILE("energy", "event=0x04"),
	       TEXT_FILE("energy.per-pkg", "1"),
	       TEXT_FILE("energy.scale", "1e-6"),
	       TEXT_FILE("energy.unit", "Joules")),
	NULL
};

static int register_box(int box, const char *name)
{
	boxes[box] = (struct pmu){
		.module = THIS_MODULE,
		.task_ctx_nr = perf_invalid_context,
		.capabilities = PERF_PMU_CAP_NO_EXCLUDE,
		.attr_groups = files,
		.event_init = box_init,
		.add = box_add,
		.del = box_stop,
		.start = box_start,
		.stop = box_stop,
		.read = box_read,
	};
	return perf_pmu_register(&boxes[box], name, -1);
}

static int __init uncore_model_init(void)
{
	int error = register_box(0, "uncore_model_0");

	if (error)
		return error;
	error = register_box(1, "uncore_model_1");
	if (error)
		goto drop_first;
	error = cpuhp_setup_state(CPUHP_AP_ONLINE_DYN, "model/uncore:online", cpu_arrives, cpu_leaves);
	if (error >= 0) {
		hotplug_state = error;
		return 0;
	}
	perf_pmu_unregister(&boxes[1]);
drop_first:
	perf_pmu_unregister(&boxes[0]);
	return error;
}

static void __exit uncore_model_exit(void)
{
	cpuhp_remove_state_nocalls(hotplug_state);
	perf_pmu_unregister(&boxes[1]);
	perf_pmu_unregister(&boxes[0]);
}

module_init(uncore_model_init);
module_exit(uncore_model_exit);
MODULE_DESCRIPTION("A model of an uncore PMU");
