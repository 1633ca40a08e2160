// SPDX-License-Identifier: MIT
/* A core PMU with four counters and two offcore registers, whose events count time. */
#include <linux/slab.h>

#define MODEL_SAMPLES
#include "model.h"

#define COUNTERS 4
#define OFFCORE_REGISTERS 2
#define SHORTEST_SAMPLING_NS (100 * NSEC_PER_USEC)

static const struct { u64 code, rate; } generic[] = {
	[PERF_COUNT_HW_CPU_CYCLES] = { 0x003c, 1000 },
	[PERF_COUNT_HW_INSTRUCTIONS] = { 0x00c0, 2000 },
	[PERF_COUNT_HW_CACHE_REFERENCES] = { 0x4f2e, 100 },
	[PERF_COUNT_HW_CACHE_MISSES] = { 0x412e, 10 },
	[PERF_COUNT_HW_BRANCH_INSTRUCTIONS] = { 0x00c4, 400 },
	[PERF_COUNT_HW_BRANCH_MISSES] = { 0x00c5, 20 },
};

/* The events on a CPU's counters, or those of a group that is being checked. */
struct counters {
	struct perf_event *events[COUNTERS];
	/* Inside a transaction, events start only at the commit. */
	bool in_transaction;
	unsigned long waiting;
};

static DEFINE_PER_CPU(struct counters, counters);
static struct pmu *model;

/* hw_perf_event's timer shares its place with the fields that x86 uses, so these are derived. */
static u64 code_of(const struct perf_event *event)
{
	if (event->attr.type == PERF_TYPE_HARDWARE)
		return generic[event->attr.config].code;
	return event->attr.config & 0xffff;
}

static bool is_offcore(const struct perf_event *event)
{
	return code_of(event) == 0x01b7 || code_of(event) == 0x01bb;
}

static u64 rate_of(const struct perf_event *event)
{
	int i;

	for (i = 0; i < ARRAY_SIZE(generic); i++)
		if (generic[i].code == code_of(event))
			return generic[i].rate;
	return (is_offcore(event) ? event->attr.config1 : code_of(event)) & 0xff;
}

static int offcore_values(struct perf_event *const *events)
{
	int values = 0, i, j;

	for (i = 0; i < COUNTERS; i++) {
		bool is_new = events[i] && is_offcore(events[i]);

		for (j = 0; is_new && j < i; j++)
			is_new = !events[j] || !is_offcore(events[j]) ||
				 events[j]->attr.config1 != events[i]->attr.config1;
		values += is_new;
	}
	return values;
}

/* Gives `event` a counter and returns its index, or returns -EINVAL. */
static int place(struct counters *on, struct perf_event *event)
{
	int i;

	for (i = 0; i < COUNTERS; i++) {
		if (on->events[i])
			continue;
		on->events[i] = event;
		if (offcore_values(on->events) <= OFFCORE_REGISTERS)
			return i;
		on->events[i] = NULL;
		break;
	}
	return -EINVAL;
}

static bool group_fits(struct perf_event *event)
{
	struct perf_event *leader = event->group_leader, *sibling;
	struct counters empty = {};

	place(&empty, event);
	if (leader == event)
		return true;
	if (leader->pmu == model && place(&empty, leader) < 0)
		return false;
	for_each_sibling_event(sibling, leader)
		if (sibling->pmu == model && sibling->state > PERF_EVENT_STATE_OFF &&
		    place(&empty, sibling) < 0)
			return false;
	return true;
}

static void model_read(struct perf_event *event)
{
	clock_count_update(event, rate_of(event));
}

static u64 sampling_ns(const struct perf_event *event)
{
	return max_t(u64, event->hw.sample_period * NSEC_PER_USEC / rate_of(event), SHORTEST_SAMPLING_NS);
}

static bool samples(const struct perf_event *event)
{
	return event->attr.sample_period && rate_of(event);
}

static enum hrtimer_restart sample(struct hrtimer *timer)
{
	struct perf_event *event = container_of(timer, struct perf_event, hw.hrtimer);
	struct pt_regs *regs = get_irq_regs();
	struct perf_sample_data data;

	model_read(event);
	perf_sample_data_init(&data, 0, event->hw.last_period);
	if (regs && !(user_mode(regs) ? event->attr.exclude_user : event->attr.exclude_kernel) &&
	    overflow(event, &data, regs))
		return HRTIMER_NORESTART;
	hrtimer_forward_now(timer, sampling_ns(event));
	return HRTIMER_RESTART;
}

static int model_init(struct perf_event *event)
{
	struct perf_event_attr *attr = &event->attr;

	if (attr->type == PERF_TYPE_HARDWARE ? attr->config >= ARRAY_SIZE(generic) :
					       attr->type != PERF_TYPE_RAW)
		return -ENOENT;
	if (attr->precise_ip || has_branch_stack(event))
		return -EOPNOTSUPP;
	if (!group_fits(event))
		return -EINVAL;
	hrtimer_init(&event->hw.hrtimer, CLOCK_MONOTONIC, HRTIMER_MODE_REL_PINNED_HARD);
	event->hw.hrtimer.function = sample;
	/* The rate is constant, so a frequency is a period. */
	if (attr->freq && samples(event)) {
		attr->sample_period = max_t(u64, rate_of(event) * USEC_PER_SEC / attr->sample_freq, 1);
		attr->freq = 0;
		event->hw.sample_period = event->hw.last_period = attr->sample_period;
	}
	local64_set(&event->hw.period_left, 0);
	return 0;
}

/* While an event is stopped, period_left holds the nanoseconds to its next sample, or 0. */
static void model_start(struct perf_event *event, int flags)
{
	clock_count_start(event);
	if (samples(event))
		hrtimer_start(&event->hw.hrtimer,
			      local64_read(&event->hw.period_left) ?: sampling_ns(event),
			      HRTIMER_MODE_REL_PINNED_HARD);
}

static void model_stop(struct perf_event *event, int flags)
{
	if (event->hw.state & PERF_HES_STOPPED)
		return;
	if (samples(event)) {
		local64_set(&event->hw.period_left,
			    max_t(s64, hrtimer_get_remaining(&event->hw.hrtimer), 1));
		hrtimer_try_to_cancel(&event->hw.hrtimer);
	}
	model_read(event);
	event->hw.state = PERF_HES_STOPPED | PERF_HES_UPTODATE;
}

static int model_add(struct perf_event *event, int flags)
{
	struct counters *on = this_cpu_ptr(&counters);
	int index = place(on, event);

	if (index < 0)
		return index;
	event->hw.state = PERF_HES_STOPPED | PERF_HES_UPTODATE;
	if (flags & PERF_EF_START && on->in_transaction)
		__set_bit(index, &on->waiting);
	else if (flags & PERF_EF_START)
		model_start(event, flags);
	return 0;
}

static void model_del(struct perf_event *event, int flags)
{
	struct counters *on = this_cpu_ptr(&counters);
	int i;

	model_stop(event, flags);
	for (i = 0; i < COUNTERS; i++)
		if (on->events[i] == event)
			on->events[i] = NULL;
}

static void start_transaction(struct pmu *pmu, unsigned int flags)
{
	this_cpu_write(counters.in_transaction, true);
}

static void end_transaction(struct pmu *pmu)
{
	this_cpu_write(counters.in_transaction, false);
	this_cpu_write(counters.waiting, 0);
}

static int commit_transaction(struct pmu *pmu)
{
	struct counters *on = this_cpu_ptr(&counters);
	int i;

	for_each_set_bit(i, &on->waiting, COUNTERS)
		model_start(on->events[i], 0);
	end_transaction(pmu);
	return 0;
}

static const struct attribute_group *files[] = {
	FOLDER("format",
	       TEXT_FILE("event", "config:0-7"),
	       TEXT_FILE("umask", "config:8-15"),
	       TEXT_FILE("edge", "config:18"),
	       TEXT_FILE("inv", "config:23"),
	       TEXT_FILE("cmask", "config:24-31"),
	       TEXT_FILE("offcore_rsp", "config1:0-63")),
	FOLDER("events",
	       TEXT_FILE("cpu-cycles", "event=0x3c"),
	       TEXT_FILE("instructions", "event=0xc0"),
	       TEXT_FILE("cache-references", "event=0x2e,umask=0x4f"),
	       TEXT_FILE("cache-misses", "event=0x2e,umask=0x41"),
	       TEXT_FILE("branch-instructions", "event=0xc4"),
	       TEXT_FILE("branch-misses", "event=0xc5")),
	NULL
};

static int __init cpu_model_init(void)
{
	int error = find_overflow();

	if (error)
		return error;
	/* Never freed: on 6.1, a task that was once counted points at it until the task ends. */
	model = kmalloc(sizeof(*model), GFP_KERNEL);
	if (!model)
		return -ENOMEM;
	*model = (struct pmu){
		.module = THIS_MODULE,
		.task_ctx_nr = perf_hw_context,
#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 2, 0)
		/* Without this, a second loading in one boot finds the hardware context taken. */
		.capabilities = PERF_PMU_CAP_HETEROGENEOUS_CPUS,
#endif
		.attr_groups = files,
		.event_init = model_init,
		.add = model_add,
		.del = model_del,
		.start = model_start,
		.stop = model_stop,
		.read = model_read,
		.start_txn = start_transaction,
		.commit_txn = commit_transaction,
		.cancel_txn = end_transaction,
	};
	return perf_pmu_register(model, "cpu", PERF_TYPE_RAW);
}

static void __exit cpu_model_exit(void)
{
	perf_pmu_unregister(model);
}

module_init(cpu_model_init);
module_exit(cpu_model_exit);
MODULE_DESCRIPTION("A model of a core PMU");
