//! Makes up the records of what was there before the first: the kernel's code and running processes.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;

use crate::capture::target::{Attached, TargetKind};
use crate::machine::procfs;
use crate::machine::{build_id, kernel_image};
use crate::record::{
    Address, BuildId, Comm, Header, Inode, KernelPart, Mmap, Pid, Record, Task, Tid, Time,
};
use crate::sys;

/// The records of what is there already. A command has all its own still to come.
pub fn records(attached: &Attached, header: &Header) -> Vec<Record> {
    let with_data = header.events.iter().any(|event| event.fields.addr);
    match attached.target.kind {
        TargetKind::Command => Vec::new(),
        _ => processes(&attached.processes(), with_data, Time(0)),
    }
}

fn in_kernel(start: u64, len: u64, name: &str, build_id: Option<Vec<u8>>) -> Mmap {
    Mmap {
        build_id: build_id.map(BuildId),
        ..Mmap::in_kernel(Time(0), Address(start), len, name)
    }
}

/// The mapping of the kernel's own code, if its address may be seen.
pub fn kernel_text() -> Option<Mmap> {
    let text = kernel_image::text()?;
    let name = format!("{}{}", KernelPart::TEXT, text.symbol);
    Some(Mmap {
        offset: text.start,
        ..in_kernel(text.start, text.len, &name, build_id::of_kernel())
    })
}

/// The same for the modules, and for the BPF programs, which only root may list.
pub fn modules_and_programs() -> Vec<Mmap> {
    let modules = kernel_image::modules().into_iter().map(|module| {
        let id = build_id::of_module(&module.name);
        in_kernel(module.start, module.len, &format!("[{}]", module.name), id)
    });
    let mut mappings = Vec::from_iter(modules);
    for program in aya::programs::loaded_programs().flatten() {
        let name = format!(
            "bpf_prog_{:016x}_{}",
            program.tag(),
            program.name_as_str().unwrap_or_default()
        );
        let functions = program
            .fd()
            .ok()
            .and_then(|fd| sys::bpf::functions(fd.as_fd()).ok());
        let mapping = |(start, len)| in_kernel(start, len, name.trim_end_matches('_'), None);
        mappings.extend(functions.into_iter().flatten().map(mapping));
    }
    mappings
}

/// The threads' names and the mappings of running processes: those of code, or `with_data` all.
pub fn processes(pids: &[Pid], with_data: bool, time: Time) -> Vec<Record> {
    let mut records = Vec::new();
    let mut build_ids = HashMap::new();
    for &pid in pids {
        let threads = procfs::threads(pid);
        for &tid in &threads {
            let comm = |name| {
                Record::Comm(Comm {
                    time,
                    task: Task { pid, tid },
                    name,
                    exec: false,
                })
            };
            records.extend(procfs::name(tid).map(comm));
        }
        let Some((tid, mappings)) = mappings(pid, time) else {
            continue;
        };
        for mut mmap in mappings {
            if mmap.executable && mmap.path.is_absolute() {
                let range = procfs::mapped_file(tid, mmap.addresses());
                let by_name = procfs::as_seen_by(tid, &mmap.path);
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

/// All that a process has mapped, by address, and the thread that shows it.
pub fn mappings(pid: Pid, time: Time) -> Option<(Tid, Vec<Mmap>)> {
    let read = |tid: Tid| {
        let maps = std::fs::read(format!("/proc/{}/maps", tid.0)).ok()?;
        let lines = maps.split(|&byte| byte == b'\n');
        let mappings = Vec::from_iter(lines.filter_map(|line| mapping(pid, time, line)));
        (!mappings.is_empty()).then_some((tid, mappings))
    };
    // A main thread that has ended shows no mappings, though the others run on.
    read(Tid(pid.0)).or_else(|| procfs::threads(pid).into_iter().take(2).find_map(read))
}

/// A line of a `maps` file.
fn mapping(pid: Pid, time: Time, line: &[u8]) -> Option<Mmap> {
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
        time,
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
