//! What was there before the first record: the machine, the kernel's code and running processes.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::time::SystemTime;

use super::request::Counter;
use super::sampler::described;
use super::setup::Setup;
use crate::capture::target::{Attached, Subject};
use crate::error::Result;
use crate::machine::procfs;
use crate::machine::{Machine, build_id, kernel_image};
use crate::record::{
    Address, BuildId, Comm, Header, Host, Inode, Mmap, Pid, PmuInfo, Record, Task, Tid, Time,
};

pub fn header(machine: &Machine, setup: &Setup) -> Result<Header> {
    let describe = |counters: &[Counter]| {
        counters
            .iter()
            .map(|counter| described(machine, &counter[0]))
            .collect::<Result<Vec<_>>>()
    };
    let system = rustix::system::uname();
    let pmus = machine.pmus.iter().map(|pmu| PmuInfo {
        name: pmu.name.clone(),
        type_id: pmu.type_id,
        caps: pmu.caps(),
    });
    Ok(Header {
        events: setup
            .samplers
            .iter()
            .map(|sampler| sampler.info.clone())
            .collect(),
        counters: describe(setup.shown_counters())?,
        uncore: describe(&setup.uncore)?,
        host: Host {
            name: system.nodename().to_string_lossy().into_owned(),
            kernel_release: system.release().to_string_lossy().into_owned(),
            arch: system.machine().to_string_lossy().into_owned(),
            cpu_id: machine.cpu_id,
            topology: machine.topology.clone(),
            pmus: pmus.collect(),
            command_line: std::env::args_os()
                .map(|word| word.to_string_lossy().into_owned())
                .collect(),
            wall_clock: Some((SystemTime::now(), Time::now())),
        },
        ..Header::default()
    })
}

/// The records of what is there already. A command has all its own still to come.
pub fn records(attached: &Attached, header: &Header) -> Vec<Record> {
    let mut records = kernel();
    if attached.target.subject != Subject::Command {
        let with_data = header.events.iter().any(|event| event.fields.addr);
        records.extend(processes(&attached.processes(), with_data));
    }
    records
}

/// The mappings of the kernel and its modules, if their addresses may be seen.
fn kernel() -> Vec<Record> {
    let mapping = |start, len, offset, name: String, build_id: Option<Vec<u8>>| {
        Record::Mmap(Mmap {
            time: Time(0),
            task: Task {
                pid: Pid::KERNEL,
                tid: Tid(0),
            },
            start: Address(start),
            len,
            offset,
            executable: true,
            path: name.into(),
            build_id: build_id.map(BuildId),
            inode: None,
        })
    };
    let text = kernel_image::text().map(|text| {
        mapping(
            text.start,
            text.len,
            text.start,
            format!("[kernel.kallsyms]{}", text.symbol),
            build_id::of_kernel(),
        )
    });
    let modules = kernel_image::modules().into_iter();
    text.into_iter()
        .chain(modules.map(|module| {
            mapping(
                module.start,
                module.len,
                0,
                format!("[{}]", module.name),
                build_id::of_module(&module.name),
            )
        }))
        .collect()
}

/// The threads' names and the mappings of running processes: those of code, or `with_data` all.
fn processes(pids: &[Pid], with_data: bool) -> Vec<Record> {
    let mut records = Vec::new();
    let mut build_ids = HashMap::new();
    for &pid in pids {
        let threads = procfs::threads(pid);
        for &tid in &threads {
            let comm = |name| {
                Record::Comm(Comm {
                    time: Time(0),
                    task: Task { pid, tid },
                    name,
                    exec: false,
                })
            };
            records.extend(procfs::name(tid).map(comm));
        }
        // A main thread that has ended shows no mappings, though the others run on.
        let maps = threads.iter().take(2).find_map(|tid| {
            Some((
                tid,
                std::fs::read(format!("/proc/{}/maps", tid.0))
                    .ok()
                    .filter(|maps| !maps.is_empty())?,
            ))
        });
        let Some((tid, maps)) = maps else { continue };
        for mut mmap in maps
            .split(|&byte| byte == b'\n')
            .filter_map(|line| mapping(pid, line))
        {
            if mmap.executable && mmap.path.is_absolute() {
                let range = procfs::mapped_file(*tid, mmap.addresses());
                let by_name = procfs::as_seen_by(*tid, &mmap.path);
                let read = || {
                    build_id::of_path(&range)
                        .or_else(|| build_id::of_path(&by_name))
                        .map(BuildId)
                };
                mmap.build_id = build_ids.entry(mmap.inode).or_insert_with(read).clone();
                mmap.inode = mmap.inode.filter(|_| mmap.build_id.is_none());
            }
            records.extend((mmap.executable || with_data).then_some(Record::Mmap(mmap)));
        }
    }
    records
}

/// A line of a `maps` file.
fn mapping(pid: Pid, line: &[u8]) -> Option<Mmap> {
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let mut text = || str::from_utf8(fields.next()?).ok();
    let hex = |text| u64::from_str_radix(text, 16).ok();
    let (start, end) = text()?.split_once('-')?;
    let (start, end, executable, offset) =
        (hex(start)?, hex(end)?, text()?.contains('x'), hex(text()?)?);
    let (major, minor) = text()?.split_once(':')?;
    let inode = Inode {
        device: [hex(major)? as u32, hex(minor)? as u32],
        number: text()?.parse().ok()?,
        generation: 0,
    };
    let path = match fields.next().unwrap_or_default().trim_ascii_start() {
        b"" => b"//anon",
        path => path,
    };
    Some(Mmap {
        time: Time(0),
        task: Task {
            pid,
            tid: Tid(pid.0),
        },
        start: Address(start),
        len: end.checked_sub(start)?,
        offset,
        executable,
        path: OsStr::from_bytes(path).into(),
        build_id: None,
        inode: (inode.number != 0).then_some(inode),
    })
}
