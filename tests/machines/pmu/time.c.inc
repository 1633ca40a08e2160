// SPDX-License-Identifier: MIT
/* Advancing a core to the present, and waking it for its next overflow. */

static int64_t ns_until_interrupt(const Core *core)
{
    int64_t ns = MIN(ns_until(&core->ops, op_rate(core), op_period(core)),
                     ns_until(&core->fetches, fetch_rate(core), fetch_period(core)));

    for (int slot = 0; slot < SLOTS; slot++) {
        if (select_of(core, slot) & SELECT_INTERRUPT || is_precise(core, slot)) {
            ns = MIN(ns, ns_until(&core->counters[slot], counter_rate(core, slot), COUNTER_WRAP));
        }
    }
    return ns;
}

/*
 * One clock serves all cores, so a core counts on while others have their turns. Not so with its interrupts off or an
 * NMI due: counters that the kernel reads or starts one after another would drift apart.
 */
static bool stands_still(const Core *core)
{
    return !core->running && (!(env_of(core)->eflags & IF_MASK) || cpu_of(core)->interrupt_request & CPU_INTERRUPT_NMI);
}

/* Counts the time since the last call, but not past an overflow: samples times period then equals the count. */
static void catch_up(Core *core)
{
    /* The clock is read ahead to the end of a block of instructions, and goes back if that block faults. */
    int64_t time = MAX(now(), core->counted_to);
    int64_t ns = stands_still(core) ? 0 : MIN(time - core->counted_to, ns_until_interrupt(core));
    uint64_t rip = env_of(core)->eip;

    core->counted_to = time;
    /* In the middle of a return to user code, RIP already belongs to the next mode. */
    core->rip[(int64_t)rip < 0 ? KERNEL : USER] = rip;
    for (int slot = 0; slot < SLOTS; slot++) {
        count_for(&core->counters[slot], counter_rate(core, slot), ns);
        if (core->counters[slot].value >= COUNTER_WRAP) {
            (is_precise(core, slot) ? precise_overflow : overflow)(core, slot);
        }
    }
    count_for(&core->ops, op_rate(core), ns);
    if (op_rate(core) && core->ops.value >= op_period(core)) {
        tag_op(core, core->rip[core->mode]);
    }
    count_for(&core->fetches, fetch_rate(core), ns);
    if (fetch_rate(core) && core->fetches.value >= fetch_period(core)) {
        tag_fetch(core, core->rip[core->mode]);
    }
}

/* The alarm is only ever moved forward: one that rings early costs less than moving it at each system call. */
static void set_alarm(Core *core)
{
    int64_t ns = ns_until_interrupt(core);

    if (ns < core->alarm - core->counted_to) {
        core->alarm = core->counted_to + ns;
        timer_mod(&alarms[core - state.cores], core->alarm);
    }
}

static void alarm_rings(void *opaque)
{
    Core *core = opaque;

    core->alarm = NEVER;
    catch_up(core);
    set_alarm(core);
}
