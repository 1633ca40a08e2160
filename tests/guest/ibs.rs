//! IBS from the driver's raw payload to the views, with scripted registers from the model PMUs.

use std::process::Command;

use pmu_tests::guest::{Model, set_online};
use pmu_tests::samples::Sampling;
use pmu_tests::{Ran, Run, Running, Signal, perf, pmu, scratch, wait_until, workload};
use rustix::process::Pid;
use rustix::thread::{CpuSet, sched_setaffinity};
use serde_json::{Value, json};

const USER: u64 = 0x40_0000;
const KERNEL: u64 = 0xffff_ffff_8100_0000;

/// Values of `IbsOpData3`, with valid addresses.
const STORE: u64 = 3 << 17 | 2;
const HIT: u64 = 3 << 17 | 1;
const fn miss(latency: u64) -> u64 {
    latency << 32 | 1 << 20 | 1 << 7 | HIT
}

/// Values of `IbsOpData2` on Zen 4.
const NEAR_CACHE: u64 = 0x02;
const REMOTE_DRAM: u64 = 0x13;

/// An op that took 20 cycles to retire, at physical address `addr` + 0x1000.
fn op(ip: u64, data2: u64, data3: u64, addr: u64) -> String {
    let phys_addr = addr + 0x1000;
    format!("61000 {ip:x} 140005 {data2:x} {data3:x} {addr:x} {phys_addr:x} 0")
}

/// A fetch that missed the instruction cache and the first TLB, and took 77 cycles.
fn fetch(ip: u64) -> String {
    format!("009f004d10001000 {ip:x} 5000 9")
}

/// A process that the model's samples land on. It runs only while there are some to deliver.
struct Spinner<'m> {
    model: &'m Model,
    process: Running,
}

impl<'m> Spinner<'m> {
    fn start(model: &'m Model) -> Self {
        let process = workload("spin 600000").start();
        process.signal(Signal::STOP);
        Self { model, process }
    }

    /// Has `sets` of this kind delivered while the process runs on `cpu`.
    fn deliver(&self, cpu: usize, kind: &str, sets: impl IntoIterator<Item = String>) {
        let mut cpus = CpuSet::new();
        cpus.set(cpu);
        sched_setaffinity(Pid::from_raw(self.process.pid() as i32), &cpus).unwrap();
        self.model.set("pid", &self.process.pid().to_string());
        let delivered = || self.model.get(&format!("{kind}_delivered"));
        let mut due = delivered();
        for set in sets {
            self.model.set(kind, &set);
            due += 1;
        }
        self.process.signal(Signal::CONT);
        wait_until("the registers to be delivered", || delivered() == due);
        self.process.signal(Signal::STOP);
    }
}

fn ips(ran: &Ran) -> Vec<Value> {
    ran.records("sample")
        .iter()
        .map(|sample| sample["ip"].clone())
        .collect()
}

fn hex(numbers: impl IntoIterator<Item = u64>) -> Vec<Value> {
    numbers
        .into_iter()
        .map(|number| json!(format!("{number:#x}")))
        .collect()
}

/// Both PMUs at once give decoded samples with stacks and counters, before and after their CPU
/// has been away.
#[test]
fn registers_arrive_decoded_across_hotplug() {
    let model = Model::ibs("");
    let mut stream = Sampling::start(&mut pmu(
        "stream -a -e ibs_op//,ibs_fetch// -c 65537 -g --read cpu-clock --json",
    ));
    let spinner = Spinner::start(&model);
    for round in [0, 100] {
        let each = || round + 1..=round + 10;
        spinner.deliver(
            2,
            "op",
            each().map(|n| op(USER + n, REMOTE_DRAM, miss(n), n << 6)),
        );
        spinner.deliver(2, "fetch", each().map(|n| fetch(USER + n)));
        if round == 0 {
            set_online(2, false);
            set_online(2, true);
            // The gap is reported once every event of the CPU is open again.
            stream.0.wait_for("\"gap\"");
        }
    }
    let ran = stream.stop();
    assert!(ran.stderr.contains("65537 is rounded to 65536"), "{ran}");
    let samples = ran.records("sample");
    for kind in ["op", "fetch"] {
        let samples: Vec<_> = samples
            .iter()
            .filter(|sample| sample["ibs"]["kind"] == kind)
            .collect();
        assert_eq!(samples.len(), 20, "{ran}");
        for (sample, n) in samples.into_iter().zip((1..=10).chain(101..=110)) {
            let (ibs, mem) = (&sample["ibs"], &sample["mem"]);
            assert_eq!(
                json!([sample["cpu"], sample["pid"]]),
                json!([2, spinner.process.pid()])
            );
            assert_eq!(sample["ip"], format!("{:#x}", USER + n));
            assert!(!sample["stack"].as_array().unwrap().is_empty(), "{sample}");
            assert!(sample["counters"].get("cpu-clock").is_some(), "{sample}");
            if kind == "op" {
                assert_eq!(
                    [&ibs["tag_to_retire"], &ibs["completion_to_retire"]],
                    [20, 5]
                );
                assert_eq!(
                    json!([mem["addr"], mem["phys_addr"]]),
                    json!(hex([n << 6, (n << 6) + 0x1000]))
                );
                assert_eq!(
                    json!([mem["op"], mem["level"], mem["remote"], mem["latency"]]),
                    json!(["load", "RAM", true, n])
                );
            } else {
                assert_eq!(
                    json!([
                        ibs["latency"],
                        ibs["l1_tlb_miss"],
                        ibs["tlb_refill_latency"],
                        mem
                    ]),
                    json!([77, true, 9, null])
                );
            }
        }
    }
    assert_eq!(ran.summary()["lost"], 0);
}

/// Where the driver takes no task, the BPF program keeps the target's samples and no others.
#[test]
fn a_process_is_filtered_in_bpf() {
    let model = Model::ibs("per_task=0");
    let (target, other) = (Spinner::start(&model), Spinner::start(&model));
    let words = format!(
        "stream -e ibs_op// -c 65536 --json -p {}",
        target.process.pid()
    );
    let stream = Sampling::start(&mut pmu(&words));
    for (spinner, cpu, ip) in [
        (&target, 1, USER),
        (&other, 1, USER + 1),
        (&target, 2, USER + 2),
    ] {
        spinner.deliver(cpu, "op", vec![op(ip, 0, HIT, 0x7000); 3]);
    }
    let ran = stream.stop();
    assert_eq!(
        ips(&ran),
        hex([0, 0, 0, 2, 2, 2].map(|n| USER + n)),
        "{ran}"
    );
    assert_eq!(ran.summary()["lost"], 0);
}

/// Each filter keeps exactly its samples of a command, and counts the others apart from losses.
#[test]
fn privilege_operation_and_latency_filters_are_exact() {
    let script = [
        (USER, 0),
        (USER + 1, STORE | 500 << 32),
        (USER + 2, HIT | 500 << 32),
        (USER + 3, miss(199)),
        (USER + 4, miss(200)),
        (KERNEL + 5, miss(900)),
        (KERNEL + 6, STORE),
    ];
    // As when the kernel applies them, `:u` and `:k` do not count as filtering.
    let cases: [(&str, &[usize], u64); 5] = [
        ("-e ibs_op//u", &[0, 1, 2, 3, 4], 0),
        ("-e ibs_op/swfilt,cnt_ctl/k", &[5, 6], 0),
        ("-e ibs_op// --mem-op store", &[1, 6], 5),
        ("--mem --mem-op load", &[2, 3, 4, 5], 3),
        ("-e ibs_op:u --min-latency 200", &[4], 4),
    ];
    let model = Model::ibs("");
    for (flags, kept, filtered) in cases {
        // Nothing is delivered until the command has put its own id here.
        model.set("pid", "4000000");
        for (ip, data3) in script {
            model.set("op", &op(ip, REMOTE_DRAM, data3, 0x7000));
        }
        let due = model.get("op_delivered") + script.len() as u64;
        let command = format!(
            "cd /sys/module/ibs_model/parameters; echo $$ > pid
             until read n < op_delivered; [ \"$n\" = {due} ]; do :; done"
        );
        let ran = pmu("stream -c 65536 --json")
            .words(flags)
            .args(["--", "bash", "-c", &command])
            .succeeds();
        assert_eq!(
            ips(&ran),
            hex(kept.iter().map(|&n| script[n].0)),
            "{flags}: {ran}"
        );
        let summary = ran.summary();
        assert_eq!(
            [&summary["filtered"], &summary["lost"]],
            [filtered, 0],
            "{flags}"
        );
    }
}

/// A falsely shared line comes before slower and busier ones, and perf reads the same recording.
#[test]
fn false_sharing_comes_first() {
    let (model, dir) = (Model::ibs(""), scratch());
    let here = |mut command: Command| command.current_dir(&dir).succeeds();
    let record =
        Sampling::start(pmu("record -a -e ibs_op//,ibs_fetch// -c 65536").current_dir(&dir));
    let spinner = Spinner::start(&model);
    for cpu in [1, 2] {
        let (ip, own) = (USER + cpu as u64, 0x7040 + 16 * cpu as u64);
        let sets = [
            op(ip, 0, STORE, own),
            op(ip, NEAR_CACHE, miss(150), own),
            op(ip, REMOTE_DRAM, miss(900), 0x9000),
            op(ip, REMOTE_DRAM, miss(900), 0x9008),
            op(ip, 0, STORE, 0x1_0000 << cpu),
        ];
        spinner.deliver(cpu, "op", sets.into_iter().cycle().take(20));
    }
    spinner.deliver(1, "fetch", vec![fetch(USER); 3]);
    record.stop();

    let report = &here(pmu("report --mem --json")).json()["mem"];
    let lines = report["contended_lines"].as_array().unwrap();
    let offsets = lines[0]["offsets"].as_array().unwrap().iter();
    let offsets: Vec<_> = offsets
        .map(|at| json!([at["offset"], at["cpus"], at["ip"], at["stores"]]))
        .collect();
    assert_eq!(
        json!([lines.len(), lines[0]["addr"], lines[0]["false_sharing"]]),
        json!([1, "0x7040", true])
    );
    assert_eq!(
        offsets,
        [
            json!([16, [1], "0x400001", 4]),
            json!([32, [2], "0x400002", 4])
        ]
    );
    assert_eq!(report["pages"][0]["addr"], "0x9000");
    let nodes = report["numa"].as_array().unwrap().iter();
    let remote = nodes.filter(|row| row["locality"] == "remote");
    let waited = remote.map(|row| row["latency"]["total"].as_u64().unwrap());
    assert_eq!(waited.sum::<u64>(), 16 * 900, "{report}");
    assert_eq!(report["fetches"][0]["l1_tlb_misses"], 3);
    assert!(here(pmu("report --mem")).stdout.contains("false sharing"));

    let theirs = here(perf("script -F addr,weight -G")).stdout;
    let remote_loads = theirs
        .lines()
        .filter(|line| line.split_whitespace().eq(["9000", "900"]));
    assert_eq!(remote_loads.count(), 8, "{theirs}");
}
