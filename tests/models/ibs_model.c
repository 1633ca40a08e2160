// SPDX-License-Identifier: MIT
/* ibs_op and ibs_fetch, which deliver the register sets that userspace has queued. */
#include <linux/slab.h>

#define MODEL_SAMPLES
#include "model.h"

#define MOST_REGISTERS 9
#define TICK_NS NSEC_PER_MSEC
#define CAPS_ZEN4 BIT(11)
#define MAX_COUNT 0xffffULL
#define OP_DATA_RIP_INVALID BIT_ULL(38)

static unsigned int caps = 0xbff;
module_param(caps, uint, 0444);
static bool per_task = LINUX_VERSION_CODE >= KERNEL_VERSION(6, 2, 0);
module_param(per_task, bool, 0444);
static int pid;
module_param(pid, int, 0644);

struct register_set {
	struct list_head link;
	int count;
	struct __packed {
		u32 caps;
		u64 registers[MOST_REGISTERS];
	} raw;
};

struct unit {
	struct pmu pmu;
	u64 config_bits, zen4_config_bits;
	struct list_head script;
	unsigned long delivered;
	/* A CPU runs one event of a unit at a time. */
	struct cpumask busy;
};

static struct unit op = {
	.config_bits = MAX_COUNT | BIT_ULL(19),
	.zen4_config_bits = BIT_ULL(16),
	.script = LIST_HEAD_INIT(op.script),
};
static struct unit fetch = {
	.config_bits = MAX_COUNT | BIT_ULL(57),
	.zen4_config_bits = BIT_ULL(59),
	.script = LIST_HEAD_INIT(fetch.script),
};
static DEFINE_SPINLOCK(script_lock);

static struct unit *unit_of(struct perf_event *event)
{
	return container_of(event->pmu, struct unit, pmu);
}

static int queue(const char *text, const struct kernel_param *parameter)
{
	struct register_set *set = kzalloc(sizeof(*set), GFP_KERNEL);
	struct unit *unit = parameter->arg;
	int length;
	u64 value;

	if (!set)
		return -ENOMEM;
	while (set->count < MOST_REGISTERS && sscanf(text, "%llx%n", &value, &length) == 1) {
		set->raw.registers[set->count++] = value;
		text += length;
	}
	if (!set->count || *skip_spaces(text)) {
		kfree(set);
		return -EINVAL;
	}
	spin_lock_irq(&script_lock);
	list_add_tail(&set->link, &unit->script);
	spin_unlock_irq(&script_lock);
	return 0;
}

static const struct kernel_param_ops queue_ops = { .set = queue };
module_param_cb(op, &queue_ops, &op, 0200);
module_param_cb(fetch, &queue_ops, &fetch, 0200);
module_param_named(op_delivered, op.delivered, ulong, 0444);
module_param_named(fetch_delivered, fetch.delivered, ulong, 0444);

/* Returns whether the kernel throttled the event. */
static bool deliver(struct perf_event *event, struct register_set *set, struct pt_regs regs)
{
	struct perf_raw_record raw = {
		.frag = { .data = &set->raw, .size = sizeof(u32) + set->count * sizeof(u64) },
	};
	bool ip_invalid = unit_of(event) == &op && set->raw.registers[2] & OP_DATA_RIP_INVALID;
	struct perf_sample_data data;

	set->raw.caps = caps;
	if (set->raw.registers[1] && !ip_invalid) {
		regs.ip = set->raw.registers[1];
		regs.cs = (s64)regs.ip < 0 ? __KERNEL_CS : __USER_CS;
		regs.flags |= PERF_EFLAGS_EXACT;
	}
	local64_add(event->hw.last_period, &event->count);
	perf_sample_data_init(&data, 0, event->hw.last_period);
	if (event->attr.sample_type & PERF_SAMPLE_RAW) {
#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 3, 0)
		perf_sample_save_raw_data(&data, event, &raw);
#else
		data.raw = &raw;
		data.sample_flags |= PERF_SAMPLE_RAW;
#endif
	}
	return overflow(event, &data, &regs);
}

static enum hrtimer_restart tick(struct hrtimer *timer)
{
	struct perf_event *event = container_of(timer, struct perf_event, hw.hrtimer);
	struct pt_regs *regs = get_irq_regs();
	struct unit *unit = unit_of(event);
	struct register_set *set;
	bool throttled = false;

	/* Held through the delivery, so that the samples' times are in the script's order. */
	spin_lock(&script_lock);
	set = list_first_entry_or_null(&unit->script, struct register_set, link);
	if (set && regs && (!pid || pid == task_tgid_nr(current))) {
		throttled = deliver(event, set, *regs);
		list_del(&set->link);
		kfree(set);
		unit->delivered++;
	}
	spin_unlock(&script_lock);
	hrtimer_forward_now(timer, TICK_NS);
	return throttled ? HRTIMER_NORESTART : HRTIMER_RESTART;
}

static bool shares_group_with_its_kind(struct perf_event *event)
{
	struct perf_event *leader = event->group_leader, *sibling;

	if (leader == event)
		return false;
	for_each_sibling_event(sibling, leader)
		if (sibling->pmu == event->pmu)
			return true;
	return leader->pmu == event->pmu;
}

static int unit_init(struct perf_event *event)
{
	struct perf_event_attr *attr = &event->attr;
	struct hw_perf_event *hw = &event->hw;
	struct unit *unit = unit_of(event);
	u64 max_count = attr->config & MAX_COUNT;

	if (attr->type != event->pmu->type)
		return -ENOENT;
	if (attr->config & ~(unit->config_bits | (caps & CAPS_ZEN4 ? unit->zen4_config_bits : 0)))
		return -EINVAL;
	if (has_branch_stack(event))
		return -EOPNOTSUPP;
	if (shares_group_with_its_kind(event) || !attr->sample_period == !max_count)
		return -EINVAL;
	if (!attr->freq && attr->sample_period % 16)
		return -EINVAL;
	if (max_count)
		attr->sample_period = max_count * 16;
	/* The timer sets the pace, so the kernel has no period to adjust. */
	if (attr->freq) {
		attr->freq = 0;
		attr->sample_period = 0x10000;
	}
	hw->sample_period = hw->last_period = attr->sample_period;
	hrtimer_init(&hw->hrtimer, CLOCK_MONOTONIC, HRTIMER_MODE_REL_PINNED_HARD);
	hw->hrtimer.function = tick;
	return 0;
}

static void unit_start(struct perf_event *event, int flags)
{
	hrtimer_start(&event->hw.hrtimer, TICK_NS, HRTIMER_MODE_REL_PINNED_HARD);
}

static void unit_stop(struct perf_event *event, int flags)
{
	hrtimer_try_to_cancel(&event->hw.hrtimer);
}

static int unit_add(struct perf_event *event, int flags)
{
	if (cpumask_test_and_set_cpu(smp_processor_id(), &unit_of(event)->busy))
		return -ENOSPC;
	if (flags & PERF_EF_START)
		unit_start(event, flags);
	return 0;
}

static void unit_del(struct perf_event *event, int flags)
{
	unit_stop(event, flags);
	cpumask_clear_cpu(smp_processor_id(), &unit_of(event)->busy);
}

/* As on hardware, the count moves only at a sample. */
static void unit_read(struct perf_event *event)
{
}

#define COUNT_OPS TEXT_FILE("cnt_ctl", "config:19")
#define RANDOMISE TEXT_FILE("rand_en", "config:57")
#define ZEN4_CAPS FOLDER("caps", TEXT_FILE("zen4_ibs_extensions", "1"))

static const struct attribute_group *op_files[] = { FOLDER("format", COUNT_OPS), NULL };
static const struct attribute_group *fetch_files[] = { FOLDER("format", RANDOMISE), NULL };
static const struct attribute_group *zen4_op_files[] = {
	FOLDER("format", COUNT_OPS, TEXT_FILE("l3missonly", "config:16")), ZEN4_CAPS, NULL
};
static const struct attribute_group *zen4_fetch_files[] = {
	FOLDER("format", RANDOMISE, TEXT_FILE("l3missonly", "config:59")), ZEN4_CAPS, NULL
};

static int register_unit(struct unit *unit, const char *name, const struct attribute_group **files)
{
	unit->pmu = (struct pmu){
		.module = THIS_MODULE,
		.task_ctx_nr = per_task ? perf_hw_context : perf_invalid_context,
		.capabilities = PERF_PMU_CAP_NO_EXCLUDE,
		.attr_groups = files,
		.event_init = unit_init,
		.add = unit_add,
		.del = unit_del,
		.start = unit_start,
		.stop = unit_stop,
		.read = unit_read,
	};
	return perf_pmu_register(&unit->pmu, name, -1);
}

static void unregister_unit(struct unit *unit)
{
	struct register_set *set, *next;

	perf_pmu_unregister(&unit->pmu);
	list_for_each_entry_safe(set, next, &unit->script, link)
		kfree(set);
}

static int __init ibs_model_init(void)
{
	bool zen4 = caps & CAPS_ZEN4;
	int error;

	/* Until 6.2, only the core PMU may have a hardware context. */
	if (per_task && LINUX_VERSION_CODE < KERNEL_VERSION(6, 2, 0))
		return -EINVAL;
	error = find_overflow() ?: register_unit(&op, "ibs_op", zen4 ? zen4_op_files : op_files);
	if (error)
		return error;
	error = register_unit(&fetch, "ibs_fetch", zen4 ? zen4_fetch_files : fetch_files);
	if (error)
		unregister_unit(&op);
	return error;
}

static void __exit ibs_model_exit(void)
{
	unregister_unit(&fetch);
	unregister_unit(&op);
}

module_init(ibs_model_init);
module_exit(ibs_model_exit);
MODULE_DESCRIPTION("A model of AMD's instruction-based sampling");
