// SPDX-License-Identifier: MIT
/* AMD's instruction-based sampling. */

enum { OWN_L3 = 1, OTHER_CACHE, DRAM };

/* Each core tags these in turn. */
static const struct { uint64_t data; uint32_t access, source, flags, latency; } op_script[] = {
    { 0 },
    { .data = OP_TAKEN_BRANCH },
    { .access = LOAD },
    { .access = STORE },
    { .access = LOAD | L1_MISS, .latency = 12 },
    { .access = LOAD | L1_MISS | L2_MISS, .source = OWN_L3, .flags = NOT_MODIFIED, .latency = 50 },
    { .access = LOAD | L1_MISS | L2_MISS, .source = OTHER_CACHE, .flags = REMOTE_NODE, .latency = 150 },
    { .access = LOAD | L1_MISS | L2_MISS | TLB_MISS, .source = DRAM, .latency = 300 },
    { .access = LOAD | L1_MISS | L2_MISS, .source = DRAM, .flags = REMOTE_NODE, .latency = 600 },
    { .data = OP_RIP_INVALID },
};
static const struct { uint64_t misses, latency; } fetch_script[] = {
    { 0, 5 },
    { FETCH_TLB_MISS, 15 },
    { FETCH_L1_MISS, 25 },
    { FETCH_L1_MISS | FETCH_L2_MISS | FETCH_L3_MISS, 305 },
};

static uint64_t op_period(const Core *core)
{
    return extract64(core->ibs[OP_CTL], 0, 16) << 4 | extract64(core->ibs[OP_CTL], 20, 7) << 20;
}

static uint64_t fetch_period(const Core *core) { return extract64(core->ibs[FETCH_CTL], 0, 16) << 4; }

/* Both units stand still from a sample until its valid bit is cleared. */
static unsigned op_rate(const Core *core)
{
    if (core->mode == HALTED || (core->ibs[OP_CTL] & (OP_ENABLE | OP_VALID)) != OP_ENABLE || !op_period(core)) {
        return 0;
    }
    return core->ibs[OP_CTL] & OP_COUNTS_OPS ? RATE_IBS_OPS : RATE_CYCLES;
}

static unsigned fetch_rate(const Core *core)
{
    bool armed = (core->ibs[FETCH_CTL] & (FETCH_ENABLE | FETCH_VALID)) == FETCH_ENABLE && fetch_period(core);

    return core->mode != HALTED && armed ? RATE_IBS_FETCHES : 0;
}

static void tag_op(Core *core, uint64_t rip)
{
    static const uint8_t sources[][4] = { [ZEN3] = { 0, 2, 4, 3 }, [ZEN4] = { 0, 1, 5, 3 } };
    unsigned step = core->ops_tagged++ % ARRAY_SIZE(op_script);
    uint64_t *ibs = core->ibs, access = op_script[step].access, latency = op_script[step].latency;
    uint64_t offset = step * 0x1000 + (access & STORE ? own_word(core) : 0);

    core->ops = (Count){ 0 };
    if (ibs[OP_CTL] & OP_L3_ONLY && op_script[step].source <= OWN_L3) {
        return;
    }
    ibs[OP_CTL] |= OP_VALID;
    ibs[OP_RIP] = op_script[step].data & OP_RIP_INVALID ? 0 : rip;
    ibs[OP_TARGET] = op_script[step].data & OP_TAKEN_BRANCH ? rip + 16 : 0;
    ibs[OP_DATA] = op_script[step].data | (latency + 10) << 16 | 3; /* tag to retire, completion to retire */
    ibs[OP_DATA2] = sources[core->kind][op_script[step].source] | op_script[step].flags;
    ibs[OP_DATA3] = access ? access | ADDRESSES_VALID | EIGHT_BYTES | latency << 32 : 0;
    ibs[OP_ADDRESS] = access ? 0x10000000 + offset : 0;
    ibs[OP_PHYSICAL] = access ? 0x20000000 + offset : 0;
    interrupt_through(core, core->extended_lvt[0]);
}

static void tag_fetch(Core *core, uint64_t rip)
{
    unsigned step = core->fetches_tagged++ % ARRAY_SIZE(fetch_script);
    uint64_t *ibs = core->ibs, misses = fetch_script[step].misses;

    if (ibs[FETCH_CTL] & FETCH_L3_ONLY && !(misses & FETCH_L3_MISS)) {
        core->fetches = (Count){ 0 };
        return;
    }
    core->fetches = (Count){ .value = fetch_period(core) };
    ibs[FETCH_CTL] &= 0xffff | FETCH_ENABLE | FETCH_RANDOM | FETCH_L3_ONLY;
    ibs[FETCH_CTL] |= FETCH_VALID | FETCH_COMPLETED | fetch_script[step].latency << 32 |
                      (core->kind == ZEN4 ? misses : misses & ~FETCH_L3_MISS);
    ibs[FETCH_ADDRESS] = rip;
    ibs[FETCH_PHYSICAL] = 0x30000000 + (rip & 0xfff);
    ibs[FETCH_EXTENDED] = misses & FETCH_TLB_MISS ? 10 : 0;
    interrupt_through(core, core->extended_lvt[0]);
}
