//! The events that sample memory accesses: AMD's IBS and Intel's PEBS loads and stores.

use pmu_common::memory::Ops;

use super::alias;
use super::ibs::missing_ibs;
use crate::error::Refusal;
use crate::machine::{Machine, Microarch, Vendor};

/// The event list that `--mem` stands for on this machine.
pub fn events(machine: &Machine, ops: Ops, min_latency: u64) -> Result<String, Refusal> {
    if machine.pmu("ibs_op").is_some() {
        return Ok("ibs_op//".into());
    }
    // PEBS takes loads that wait longer than `ldlat`, which is at least 3. 30 is perf's default.
    let ldlat = min_latency
        .checked_sub(1)
        .map_or(30, |n| n.clamp(3, 0xffff));
    let mut list = Vec::new();
    for pmu in machine.core_pmus() {
        let (has, name) = (|event| alias::find(pmu, event).is_some(), &pmu.name);
        // Gracemont has one counter for `ppp`, on which loads and stores would take turns.
        let one_counter = Microarch::find(machine.cpu_id, name).is_some_and(|core| {
            core.most_precise.count_ones() == 1 && core.load_latency == Some(0x05d0)
        });
        let precision = if one_counter && ops == Ops::Any {
            "pp"
        } else {
            "P"
        };
        if ops != Ops::Store && has("mem-loads") {
            let loads = format!("{name}/mem-loads,ldlat={ldlat}/");
            list.push(match has("mem-loads-aux") {
                true => format!("{{{name}/mem-loads-aux/,{loads}}}:P"),
                false => format!("{loads}{precision}"),
            });
        }
        if ops != Ops::Load && has("mem-stores") {
            list.push(format!("{name}/mem-stores/{precision}"));
        }
    }
    if !list.is_empty() {
        return Ok(list.join(","));
    }
    let addresses = "for the addresses that fault, use `-e page-faults -d`";
    Err(match machine.cpu_id.vendor() {
        Some(Vendor::Amd) => missing_ibs(machine, "--mem"),
        Some(Vendor::Intel) if machine.is_guest() => Refusal::new(
            "--mem",
            "this is a guest, and its hypervisor offers no PEBS loads or stores",
            format!("record on the host; {addresses}"),
        ),
        Some(Vendor::Intel) => Refusal::new(
            "--mem",
            "the kernel names no mem-loads or mem-stores event that would serve on this CPU",
            format!("use a kernel that knows this CPU's PEBS; {addresses}"),
        ),
        None => Refusal::new("--mem", "it needs AMD's IBS or Intel's PEBS", addresses),
    })
}
