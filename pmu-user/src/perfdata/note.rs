//! What perf has no record for, as JSON in an `EVENT_UPDATE` of a type that perf passes over.

use serde::{Deserialize, Serialize};

use super::format::{Put, kind};
use crate::machine::Cpu;
use crate::record::wire::{Cursor, Malformed, RawRecord};
use crate::record::{
    CommandLine, Control, CpuChange, CpuState, EventIndex, Gap, GapReason, Loss, LossReason,
    Multiplexed, Pid, Record, Running, Task, Tid, Time,
};

/// The version of all that we add to perf's format.
pub const VERSION: u32 = 4;

/// What an `EVENT_UPDATE` of ours holds. With the version, it stands for the update's type.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Payload {
    /// The next piece of the [`Description`](super::description::Description).
    Description,
    Note,
}

impl Payload {
    fn tag(self) -> [u8; 4] {
        match self {
            Self::Description => *b"pmuD",
            Self::Note => *b"pmuN",
        }
    }

    pub fn put(self, out: &mut Vec<u8>, json: &[u8]) {
        out.put_record(kind::EVENT_UPDATE, 0, |out| {
            out.put(self.tag());
            out.put(VERSION);
            // perf wants the id of an event, and the first has this one.
            out.put(1_u64);
            out.put_text(json);
        });
    }

    /// The version and the JSON, if `frame` holds this payload.
    pub fn within(self, frame: RawRecord<'_>) -> Option<(u32, &[u8])> {
        let mut body = Cursor(frame.body);
        let (tag, version, _id) = (body.array().ok()?, body.u32().ok()?, body.u64().ok()?);
        (frame.kind == kind::EVENT_UPDATE && tag == self.tag()).then(|| (version, body.until_nul()))
    }
}

/// A record as files hold it: a type of its own, since this one may never change.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Note {
    Cpu {
        time: u64,
        cpu: u32,
        state: CpuState,
    },
    Gap {
        cpu: u32,
        start: u64,
        end: u64,
        reason: GapReason,
    },
    Control {
        time: u64,
        enabled: bool,
    },
    CommandLine {
        time: u64,
        pid: u32,
        words: Vec<String>,
    },
    Filtered {
        time: u64,
        cpu: Option<u32>,
        count: u64,
    },
    Multiplexed {
        time: u64,
        event: usize,
        enabled: u64,
        running: u64,
    },
    Running {
        pid: u32,
        tid: u32,
        start: u64,
        end: u64,
        running: u64,
        unknown: u64,
    },
}

impl Note {
    pub fn cpu(change: &CpuChange) -> Self {
        Self::Cpu {
            time: change.time.0,
            cpu: change.cpu.0,
            state: change.state,
        }
    }

    pub fn gap(gap: &Gap) -> Self {
        Self::Gap {
            cpu: gap.cpu.0,
            start: gap.start.0,
            end: gap.end.0,
            reason: gap.reason,
        }
    }

    pub fn control(control: &Control) -> Self {
        Self::Control {
            time: control.time.0,
            enabled: control.enabled,
        }
    }

    pub fn command_line(line: &CommandLine) -> Self {
        Self::CommandLine {
            time: line.time.0,
            pid: line.pid.0,
            words: line.words.clone(),
        }
    }

    pub fn filtered(loss: &Loss) -> Self {
        Self::Filtered {
            time: loss.time.0,
            cpu: loss.cpu.map(|cpu| cpu.0),
            count: loss.count,
        }
    }

    pub fn multiplexed(share: &Multiplexed) -> Self {
        Self::Multiplexed {
            time: share.time.0,
            event: share.event.0,
            enabled: share.enabled_ns,
            running: share.running_ns,
        }
    }

    pub fn running(running: &Running) -> Self {
        Self::Running {
            pid: running.task.pid.0,
            tid: running.task.tid.0,
            start: running.start.0,
            end: running.end.0,
            running: running.running_ns,
            unknown: running.unknown_ns,
        }
    }

    pub fn put(&self, out: &mut Vec<u8>) -> serde_json::Result<()> {
        Payload::Note.put(out, &serde_json::to_vec(self)?);
        Ok(())
    }

    pub fn decode(json: &[u8]) -> Result<Record, Malformed> {
        Ok(match serde_json::from_slice(json).map_err(|_| Malformed)? {
            Self::Cpu { time, cpu, state } => Record::Cpu(CpuChange {
                time: Time(time),
                cpu: checked_cpu(cpu)?,
                state,
            }),
            Self::Gap {
                cpu,
                start,
                end,
                reason,
            } => Record::Gap(Gap {
                cpu: checked_cpu(cpu)?,
                start: Time(start),
                end: Time(end),
                reason,
            }),
            Self::Control { time, enabled } => Record::Control(Control {
                time: Time(time),
                enabled,
            }),
            Self::CommandLine { time, pid, words } => Record::CommandLine(CommandLine {
                time: Time(time),
                pid: Pid(pid),
                words,
            }),
            Self::Filtered { time, cpu, count } => Record::Lost(Loss {
                time: Time(time),
                cpu: cpu.map(checked_cpu).transpose()?,
                count,
                reason: LossReason::Filtered,
            }),
            Self::Multiplexed {
                time,
                event,
                enabled,
                running,
            } => Record::Multiplexed(Multiplexed {
                time: Time(time),
                event: EventIndex(event),
                enabled_ns: enabled,
                running_ns: running,
            }),
            Self::Running {
                pid,
                tid,
                start,
                end,
                running,
                unknown,
            } => Record::Running(Running {
                task: Task {
                    pid: Pid(pid),
                    tid: Tid(tid),
                },
                start: Time(start.min(end)),
                end: Time(end),
                running_ns: running,
                unknown_ns: unknown,
            }),
        })
    }
}

pub fn checked_cpu(number: u32) -> Result<Cpu, Malformed> {
    crate::record::wire::known_cpu(number).ok_or(Malformed)
}
