//! `perf_event_open` with no code of pmu's in between, to learn what the kernel itself does.
#![expect(unsafe_code, reason = "the system call has no safe wrapper")]

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, FromRawFd};

use perf_event_open_sys::bindings as abi;

/// What to count.
#[derive(Clone, Copy, Debug, Default)]
pub struct RawAttr {
    /// `perf_event_attr.type`.
    pub kind: u32,
    /// `perf_event_attr.config`.
    pub config: u64,
    /// `perf_event_attr.config1`.
    pub config1: u64,
    /// Whether it must always be on a counter.
    pub pinned: bool,
}

/// A counter for everything on one CPU.
pub struct RawEvent(File);

impl RawEvent {
    /// Opens a group, whose leader is disabled.
    pub fn group(members: &[RawAttr], cpu: u32) -> io::Result<Vec<Self>> {
        let mut group: Vec<Self> = Vec::new();
        for member in members {
            let times = abi::PERF_FORMAT_TOTAL_TIME_ENABLED | abi::PERF_FORMAT_TOTAL_TIME_RUNNING;
            let mut attr = abi::perf_event_attr {
                size: size_of::<abi::perf_event_attr>() as u32,
                type_: member.kind,
                config: member.config,
                read_format: times.into(),
                ..Default::default()
            };
            attr.config1 = member.config1;
            attr.set_disabled(group.is_empty().into());
            attr.set_pinned(member.pinned.into());
            let leader = group.first().map_or(-1, |leader| leader.0.as_raw_fd());
            let flags = abi::PERF_FLAG_FD_CLOEXEC.into();
            // SAFETY: `attr` is a whole struct that states its own size.
            let fd = unsafe {
                perf_event_open_sys::perf_event_open(&mut attr, -1, cpu as i32, leader, flags)
            };
            if fd < 0 {
                return Err(io::Error::last_os_error());
            }
            // SAFETY: the call has just made this descriptor, so nothing else owns it.
            group.push(Self(unsafe { File::from_raw_fd(fd) }));
        }
        Ok(group)
    }

    /// Starts the group that this leads.
    pub fn enable(&self) {
        // SAFETY: the argument is a plain integer.
        let result = unsafe { perf_event_open_sys::ioctls::ENABLE(self.0.as_raw_fd(), 0) };
        assert_eq!(result, 0, "enabling a group");
    }

    /// Pins `count` events with the raw code `config` on each of `cpus`, until they are dropped.
    pub fn hog(config: u64, count: usize, cpus: impl IntoIterator<Item = u32>) -> Vec<Self> {
        let attr = RawAttr {
            kind: abi::PERF_TYPE_RAW,
            config,
            config1: 0,
            pinned: true,
        };
        let open = |cpu| Self::group(&[attr], cpu).expect("opening a pinned event");
        let each = cpus
            .into_iter()
            .flat_map(|cpu| std::iter::repeat_n(cpu, count));
        each.flat_map(open).inspect(Self::enable).collect()
    }

    /// The nanoseconds enabled and running, or `None` if it is pinned and has lost its counter.
    pub fn times(&self) -> Option<(u64, u64)> {
        let mut bytes = [0; 24];
        let read = (&self.0).read(&mut bytes).expect("reading an event");
        let (words, _) = bytes.as_chunks();
        (read > 0).then(|| (u64::from_ne_bytes(words[1]), u64::from_ne_bytes(words[2])))
    }
}
