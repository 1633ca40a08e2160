//! Domains over a made-up sysfs. The kernel's answer to each open is faked, so nothing counts:
//! the guests' model PMU tests the counting.

use std::fs;
use std::path::Path;

use rustix::io::Errno;

use super::*;
use crate::event::Catalog;
use crate::sys::fake::answer_opens_with;

const BOXES: &str = "bus/event_source/devices";

fn put(root: &Path, file: &str, text: &str) {
    let path = root.join(file);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

/// Two sockets of 18 CPUs, and a box for each of `masks`.
fn open(root: &Path, masks: &[&str]) -> Domains {
    answer_opens_with(|_| Err(Errno::NOENT));
    put(root, "devices/system/cpu/online", "0-35");
    for cpu in 0..36 {
        let file = format!("devices/system/cpu/cpu{cpu}/topology/physical_package_id");
        put(root, &file, &(cpu / 18).to_string());
    }
    for (index, mask) in masks.iter().enumerate() {
        put(root, &format!("{BOXES}/uncore_imc_{index}/type"), "20");
        put(root, &format!("{BOXES}/uncore_imc_{index}/cpumask"), mask);
    }
    let machine = Machine::read(root).unwrap();
    let groups = Catalog::new(&machine, None)
        .parse(&["imc/config=1/"])
        .unwrap();
    Domains::open(
        &machine,
        groups.into_iter().map(|group| group.events).collect(),
    )
    .unwrap()
}

/// Each domain's id, members and number of boxes.
fn shape(domains: &Domains) -> Vec<String> {
    let shape = |domain: &Domain| {
        let boxes = domain.boxes.iter().flatten().count();
        format!("{} {} {boxes}", domain.id, domain.members)
    };
    domains.domains().iter().map(shape).collect()
}

/// After `cpumask` has gone from `0,18` to `0,19`, there is still one domain for each socket.
#[test]
fn a_moved_owner_makes_no_new_domain() {
    let root = tempfile::tempdir().unwrap();
    let mut domains = open(root.path(), &["0,18", "0,18"]);
    put(
        root.path(),
        &format!("{BOXES}/uncore_imc_0/cpumask"),
        "0,19",
    );
    domains.check().unwrap();
    assert_eq!(shape(&domains), ["0 0-17 2", "1 18-35 2"]);
}

/// A PMU that names no owner is opened once, and not on every CPU.
#[test]
fn an_empty_cpumask_is_one_domain() {
    let root = tempfile::tempdir().unwrap();
    assert_eq!(shape(&open(root.path(), &["\n"])), ["0 0-17 1"]);
}

/// AMD numbers its memory controllers across sockets. One whose socket has left goes nowhere else.
#[test]
fn boxes_stay_with_their_own_socket() {
    let root = tempfile::tempdir().unwrap();
    let mut domains = open(root.path(), &["18", "0", "0"]);
    put(root.path(), &format!("{BOXES}/uncore_imc_0/cpumask"), "\n");
    domains.check().unwrap();
    assert_eq!(shape(&domains), ["1 18-35 1", "0 0-17 2"]);
}
