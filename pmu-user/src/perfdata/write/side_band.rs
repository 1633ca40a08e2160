//! The kernel's records other than samples, as it would have written them.

use std::io;
use std::os::unix::ffi::OsStrExt;

use perf_event_open_sys::bindings as abi;
use zerocopy::IntoBytes;

use super::attr::id_at;
use crate::machine::Cpu;
use crate::perfdata::format::{Put, SIDE_BAND_ID};
use crate::perfdata::misc_cpu;
use crate::perfdata::note::Note;
use crate::record::wire::SampleType as Has;
use crate::record::{
    Comm, EventIndex, Loss, LossReason, Mmap, Pid, Switch, SwitchDirection, Task, Throttle, Time,
};

/// What perf takes for an unknown CPU or thread.
const NONE: u32 = u32::MAX;

pub struct SideBand {
    /// Those of any event, as all have the same ones in a [`SampleId`].
    pub fields: Has,
}

/// What ends a record other than a sample.
#[derive(Default)]
struct SampleId {
    task: Option<Task>,
    time: Time,
    cpu: Option<Cpu>,
    event: EventIndex,
}

impl SampleId {
    fn of(task: Task, time: Time) -> Self {
        Self {
            task: Some(task),
            time,
            ..Self::default()
        }
    }
}

pub fn task_ids(task: Option<Task>) -> [u32; 2] {
    task.map_or([NONE; 2], |task| [task.pid.0, task.tid.0])
}

pub fn cpu_field(cpu: Option<Cpu>) -> [u32; 2] {
    [cpu.map_or(NONE, |cpu| cpu.0), 0]
}

impl SideBand {
    pub fn put_throttle(&self, out: &mut Vec<u8>, throttle: &Throttle) {
        let kind = match throttle.stopped {
            true => abi::PERF_RECORD_THROTTLE,
            false => abi::PERF_RECORD_UNTHROTTLE,
        };
        let trailer = SampleId {
            task: None,
            time: throttle.time,
            cpu: throttle.cpu,
            event: throttle.event,
        };
        let id = id_at(throttle.event.0);
        self.put_side_band(out, kind, 0, trailer, |out| {
            out.put([throttle.time.0, id, id])
        });
    }

    pub fn put_comm(&self, out: &mut Vec<u8>, comm: &Comm) {
        let misc = if comm.exec {
            abi::PERF_RECORD_MISC_COMM_EXEC
        } else {
            0
        };
        let trailer = SampleId::of(comm.task, comm.time);
        self.put_side_band(out, abi::PERF_RECORD_COMM, misc, trailer, |out| {
            out.put(task_ids(Some(comm.task)));
            out.put_text(comm.name.as_bytes());
        });
    }

    pub fn put_loss(&self, out: &mut Vec<u8>, loss: &Loss) -> io::Result<()> {
        let (kind, id) = match loss.reason {
            LossReason::RingFull => (abi::PERF_RECORD_LOST, Some(id_at(0))),
            LossReason::SideBand => (abi::PERF_RECORD_LOST, Some(SIDE_BAND_ID)),
            LossReason::Dropped => (abi::PERF_RECORD_LOST_SAMPLES, None),
            LossReason::Filtered => return Ok(Note::filtered(loss).put(out)?),
        };
        let trailer = SampleId {
            time: loss.time,
            cpu: loss.cpu,
            ..SampleId::default()
        };
        self.put_side_band(out, kind, 0, trailer, |out| {
            id.into_iter()
                .chain([loss.count])
                .for_each(|word| out.put(word));
        });
        Ok(())
    }

    pub fn put_task(&self, out: &mut Vec<u8>, kind: u32, task: Task, parent: Task, time: Time) {
        self.put_side_band(out, kind, 0, SampleId::of(task, time), |out| {
            out.put([task.pid.0, parent.pid.0, task.tid.0, parent.tid.0]);
            out.put(time.0);
        });
    }

    pub fn put_switch(&self, out: &mut Vec<u8>, switch: &Switch) {
        let kind = match switch.other {
            Some(_) => abi::PERF_RECORD_SWITCH_CPU_WIDE,
            None => abi::PERF_RECORD_SWITCH,
        };
        let misc = match switch.direction {
            SwitchDirection::In => 0,
            SwitchDirection::Out => abi::PERF_RECORD_MISC_SWITCH_OUT,
            SwitchDirection::Preempted => {
                abi::PERF_RECORD_MISC_SWITCH_OUT | abi::PERF_RECORD_MISC_SWITCH_OUT_PREEMPT
            }
        };
        let trailer = SampleId {
            task: switch.task,
            time: switch.time,
            cpu: switch.cpu,
            ..SampleId::default()
        };
        self.put_side_band(out, kind, misc, trailer, |out| {
            if switch.other.is_some() {
                out.put(task_ids(switch.other));
            }
        });
    }

    pub fn put_ksymbol(&self, out: &mut Vec<u8>, program: &Mmap) {
        let flags = match program.executable {
            true => 0,
            false => abi::PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER,
        };
        let trailer = SampleId::of(program.task, program.time);
        self.put_side_band(out, abi::PERF_RECORD_KSYMBOL, 0, trailer, |out| {
            out.put(program.start.0);
            out.put(program.len as u32);
            out.put([abi::PERF_RECORD_KSYMBOL_TYPE_BPF as u16, flags as u16]);
            out.put_text(program.path.as_os_str().as_bytes());
        });
    }

    pub fn put_mmap(&self, out: &mut Vec<u8>, mmap: &Mmap) {
        let mut misc = match mmap.task.pid {
            Pid::KERNEL => abi::PERF_RECORD_MISC_KERNEL,
            _ => abi::PERF_RECORD_MISC_USER,
        };
        let mut protection = libc::PROT_READ;
        if mmap.executable {
            protection |= libc::PROT_EXEC;
        } else {
            misc |= abi::PERF_RECORD_MISC_MMAP_DATA;
        }
        // The length, three spare bytes and the id. One that is too long for them is left out.
        let mut identity = [0; 24];
        if let Some(id) = &mmap.build_id
            && let Some(room) = identity.get_mut(4..4 + id.0.len())
        {
            room.copy_from_slice(&id.0);
            identity[0] = id.0.len() as u8;
            misc |= abi::PERF_RECORD_MISC_MMAP_BUILD_ID;
        } else if let Some(inode) = mmap.inode {
            identity[..8].copy_from_slice(inode.device.as_bytes());
            identity[8..].copy_from_slice([inode.number, inode.generation].as_bytes());
        }
        let trailer = SampleId::of(mmap.task, mmap.time);
        self.put_side_band(out, abi::PERF_RECORD_MMAP2, misc, trailer, |out| {
            out.put(task_ids(Some(mmap.task)));
            out.put([mmap.start.0, mmap.len, mmap.offset]);
            out.put(identity);
            out.put([protection, libc::MAP_PRIVATE]);
            out.put_text(mmap.path.as_os_str().as_bytes());
        });
    }

    fn put_side_band(
        &self,
        out: &mut Vec<u8>,
        kind: u32,
        misc: u32,
        trailer: SampleId,
        body: impl FnOnce(&mut Vec<u8>),
    ) {
        let has_cpu = self.fields.contains(Has::CPU);
        let misc = misc | misc_cpu::encode(trailer.cpu.filter(|_| !has_cpu));
        out.put_record(kind, misc as u16, |out| {
            body(out);
            out.put(task_ids(trailer.task));
            out.put(trailer.time.0);
            if has_cpu {
                out.put(cpu_field(trailer.cpu));
            }
            if self.fields.contains(Has::IDENTIFIER) {
                out.put(id_at(trailer.event.0));
            }
        });
    }
}
