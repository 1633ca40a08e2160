// SPDX-License-Identifier: MIT
/* Power-on, reset, and saving with the guest. */

static Core *core_of(CPUX86State *env)
{
    CPUState *cs = env_cpu(env);
    Core *core = &state.cores[cs->cpu_index];
    unsigned model = extract32(env->cpuid_version, 16, 4) << 4 | extract32(env->cpuid_version, 4, 4);

    if (core->powered || !env_archcpu(env)->enable_pmu) {
        return core->powered ? core : NULL;
    }
    *core = (Core){ .powered = true, .alarm = NEVER };
    if (IS_AMD_CPU(env)) {
        core->kind = model < 0x10 ? ZEN3 : ZEN4;
        core->general = 6;
    } else if (model == 85) {
        core->kind = SKYLAKE;
        core->general = cs->nr_threads > 1 ? 4 : 8;
        core->fixed = 3;
    } else {
        core->hybrid = model == 151;
        core->kind = core->hybrid && cs->cpu_index >= 2 ? GRACEMONT : GOLDEN_COVE;
        core->general = core->kind == GRACEMONT ? 6 : 8;
        core->fixed = core->kind == GRACEMONT ? 3 : 4;
    }
    core->global_ctrl = MAKE_64BIT_MASK(0, core->general);
    for (int n = 0; n < ARRAY_SIZE(core->extended_lvt); n++) {
        core->extended_lvt[n] = APIC_LVT_MASKED;
    }
    return core;
}

/* At a reset, and at waking from suspend. As on hardware, the INIT that brings a CPU online resets no counter. */
static void lose_power(void *unused)
{
    for (int i = 0; i < MOST_CPUS; i++) {
        timer_del(&alarms[i]);
        timer_init_ns(&alarms[i], QEMU_CLOCK_VIRTUAL, alarm_rings, &state.cores[i]);
    }
    memset(&state, 0, sizeof state);
}

static int restore_alarms(void *unused, int version)
{
    for (int i = 0; i < MOST_CPUS; i++) {
        if (state.cores[i].powered && state.cores[i].alarm != NEVER) {
            timer_mod(&alarms[i], state.cores[i].alarm);
        }
    }
    return 0;
}

static void register_model(void)
{
    static VMStateField fields[] = {
        VMSTATE_BUFFER_UNSAFE(cores, State, 0, sizeof state.cores),
        VMSTATE_BUFFER_UNSAFE(sockets, State, 0, sizeof state.sockets),
        VMSTATE_END_OF_LIST()
    };
    static const VMStateDescription saved = { .name = "pmu_model", .post_load = restore_alarms, .fields = fields };

    vmstate_register(NULL, 0, &saved, &state);
    qemu_register_reset(lose_power, NULL);
}
type_init(register_model)
