//! The first level of topdown, with the corrections that each vendor makes.

use crate::machine::{CpuId, Machine, Microarch, Vendor};

/// Formulas for the slots that are front-end bound, badly speculated, back-end bound and retiring,
/// and one for all slots.
pub type Way = ([String; 4], String);

const FRONT_END: usize = 0;
const BAD_SPECULATION: usize = 1;
const BACK_END: usize = 2;

/// The first whose events the machine has is right for it.
pub fn ways(machine: &Machine) -> Vec<Way> {
    // On a hybrid machine this is the PMU of the big cores.
    let core = machine.core_pmus().next().map_or("cpu", |pmu| &pmu.name);
    match machine.cpu_id {
        CpuId::X86 {
            vendor: Vendor::Amd,
            family: 0x19,
            model: 0x10..=0x1f | 0x60..,
            ..
        } => vec![amd(6)],
        CpuId::X86 {
            vendor: Vendor::Amd,
            family: 0x1a,
            ..
        } => vec![amd(8)],
        CpuId::Arm { midr } => vec![arm(core, midr)],
        cpu_id => vec![intel(core, cpu_id), intel_before_ice_lake(core)],
    }
}

fn amd(width: u32) -> Way {
    let codes = [
        "0x1a0,umask=1",
        "0x1a0,umask=0x1e",
        "0xaa,umask=7",
        "0xc1",
        "0x76",
    ];
    let [frontend, backend, dispatched, retired, cycles] =
        codes.map(|code| format!("cpu@event={code}@"));
    let wasted = format!("{dispatched} - {retired}");
    (
        [frontend, wasted, backend, retired],
        format!("{width} * {cycles}"),
    )
}

fn arm(core: &str, midr: u64) -> Way {
    const V1: u64 = 0x4100_d400;
    const N2: u64 = 0x4100_d490;
    const V2: u64 = 0x4100_d4f0;
    let event = |name| format!("{core}@{name}@");
    let [front, back, all] = ["stall_slot_frontend", "stall_slot_backend", "stall_slot"].map(event);
    let [retired, issued, cycles] = ["op_retired", "op_spec", "cpu_cycles"].map(event);
    // The first three revisions of Neoverse N2 count one stalled slot too many in each cycle.
    let faulty = midr & 0xfff0_fff0 == N2 && midr & 0xf < 3;
    let extra = format!("{} * {cycles}", u8::from(faulty));
    let used = format!("(#slots * {cycles} - {all} + {extra})");
    let mut parts = [
        format!("{front} - {extra}"),
        format!("{used} * (1 - {retired} / {issued})"),
        back,
        format!("{used} * {retired} / {issued}"),
    ];
    // Recovering from a mispredicted branch takes this many cycles that are counted as stalls.
    let recovery = match midr & 0xff00_fff0 {
        N2 | V2 => [1, 3],
        V1 => [4, 0],
        _ => [0, 0],
    };
    for (from, cycles) in [FRONT_END, BACK_END]
        .into_iter()
        .zip(recovery)
        .filter(|(_, cycles)| *cycles > 0)
    {
        shift(
            &mut parts,
            from,
            BAD_SPECULATION,
            &format!("{cycles} * #slots * {}", event("br_mis_pred")),
        );
    }
    (parts, format!("#slots * {cycles}"))
}

fn intel(core: &str, cpu_id: CpuId) -> Way {
    let mut parts = ["fe-bound", "bad-spec", "be-bound", "retiring"]
        .map(|name| format!("{core}@topdown-{name}@"));
    let sum = parts.join(" + ");
    let facts = Microarch::find(cpu_id, core);
    if let Some(int_misc) = facts.and_then(|facts| facts.int_misc) {
        let dropped = format!("{core}@event={int_misc:#04x},umask=0x10@");
        shift(&mut parts, FRONT_END, BAD_SPECULATION, &dropped);
        if facts.is_some_and(|facts| facts.topdown_counts_clears) {
            let clears = format!("5 * {core}@event={int_misc:#04x},umask=1,cmask=1,edge=1@");
            shift(&mut parts, BAD_SPECULATION, BACK_END, &clears);
        }
    }
    (parts, sum)
}

fn intel_before_ice_lake(core: &str) -> Way {
    let names = [
        "total-slots",
        "slots-issued",
        "slots-retired",
        "fetch-bubbles",
        "recovery-bubbles",
    ];
    let [slots, issued, retired, fetch, recovery] =
        names.map(|name| format!("{core}@topdown-{name}@"));
    let wasted = format!("{issued} - {retired} + {recovery}");
    let rest = format!("{slots} - {fetch} - {issued} - {recovery}");
    ([fetch, wasted, rest, retired], slots)
}

/// Moves `slots` from one of the parts to another, so that their sum stays.
fn shift(parts: &mut [String; 4], from: usize, to: usize, slots: &str) {
    parts[from] += &format!(" - {slots}");
    parts[to] += &format!(" + {slots}");
}
