//! Loads the BPF object, and hands out its programs and maps.

mod btf;

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use aya::maps::{HashMap, Map, MapData, MapError};
use aya::programs::{PerfEvent, RawTracePoint, UProbe};
use aya::{Ebpf, EbpfLoader, Pod};
use aya_log::EbpfLogger;
use pmu_common::accounting::{TRACKED_EVENTS, ThreadCounts};
use pmu_common::maps::{Config, Control, CpuSlot, FROM_EXEC, Offsets};
use zerocopy::{FromZeros, IntoBytes};

pub use btf::offsets_of as kernel_offsets_of;

use super::rights::grant_bpf;
use crate::diagnostic::{Diagnostic, DiagnosticKind};
use crate::error::{During, Error, Result};
use crate::machine::Machine;
use crate::record::{Tid, Time};
use crate::sys::{self, SharedArray, Words};

#[cfg(target_arch = "x86_64")]
static OBJECT: &[u8] = aya::include_bytes_aligned!("../../../bpf/x86_64/programs.o");
#[cfg(target_arch = "aarch64")]
static OBJECT: &[u8] = aya::include_bytes_aligned!("../../../bpf/aarch64/programs.o");

/// Room for 26,000 hotplug steps that a stopped recorder has not read.
pub const HOTPLUG_RING_BYTES: u32 = 1 << 20;

/// Room for the ids of 16,000 new processes.
pub const NEW_PROCESSES_BYTES: u32 = 1 << 18;
/// The most threads that are watched at one time.
pub const MOST_THREADS: usize = 1 << 17;
/// The most open calls, with a few more entries for each thread that makes any.
const MOST_CALL_STATE: usize = 1 << 18;
/// The inode that the kernel gives its first pid namespace.
const FIRST_PID_NAMESPACE: u64 = 0xefff_fffc;

/// The programs that follow hotplug.
pub const HOTPLUG_TRACEPOINTS: [&str; 3] = ["suspend_resume", "cpuhp_enter", "cpuhp_exit"];

/// Why BPF cannot be used here, with the way out.
#[derive(Clone, Debug)]
pub struct Unavailable {
    pub cause: String,
    pub fix: String,
}

impl From<Error> for Unavailable {
    /// Takes the first line of a failed load: the verifier's log follows it.
    fn from(error: Error) -> Self {
        let text = format!("{:#}", anyhow::Error::from(error));
        Self {
            cause: text.lines().next().unwrap_or_default().to_owned(),
            fix: "`pmu doctor` tells more".into(),
        }
    }
}

/// Checks cheaply that programs which trace can be loaded.
pub fn probe() -> Result<(), Unavailable> {
    let (cause, fix) = match sys::bpf::check_right() {
        Ok(()) if may_trace() => return Ok(()),
        Err(error) if error.kind() != io::ErrorKind::PermissionDenied => (
            format!("the kernel offers no BPF ({error})"),
            "use a kernel with CONFIG_BPF_SYSCALL".into(),
        ),
        _ => ("there are no BPF rights".into(), grant_bpf()),
    };
    Err(Unavailable { cause, fix })
}

/// Where things are in this kernel, if the samplers' programs may read its memory.
pub fn kernel_offsets() -> Result<Offsets, Unavailable> {
    let lockdown = std::fs::read_to_string("/sys/kernel/security/lockdown");
    if lockdown.is_ok_and(|modes| modes.contains("[confidentiality]")) {
        return Err(Unavailable {
            cause: "lockdown keeps BPF from reading the kernel's memory".into(),
            fix: "boot with lockdown=integrity".into(),
        });
    }
    btf::offsets().map_err(|error| Unavailable {
        cause: format!("BPF needs the kernel's types ({error})"),
        fix: "use a kernel with CONFIG_DEBUG_INFO_BTF".into(),
    })
}

/// The value of [`Config::mm_xol_area`].
pub fn xol_area_offset() -> Result<u64> {
    btf::offset("mm_struct.uprobes_state.xol_area")
        .during("find where the kernel steps probed instructions")
}

/// This process's, as [`Config::pid_namespace`] takes it.
pub fn pid_namespace() -> Result<u64> {
    let namespace =
        std::fs::metadata("/proc/self/ns/pid").during("find this process's pid namespace")?;
    Ok(Some(namespace.ino())
        .filter(|&inode| inode != FIRST_PID_NAMESPACE)
        .unwrap_or_default())
}

fn may_trace() -> bool {
    use rustix::thread::CapabilitySet as Can;
    rustix::thread::capabilities(None).is_ok_and(|sets| {
        sets.effective.contains(Can::SYS_ADMIN) || sets.effective.contains(Can::BPF | Can::PERFMON)
    })
}

/// The sizes of the maps that only some commands need. Unused ones have one entry.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sizes {
    pub sampled_cpus: usize,
    /// Those whose samples have more of the user stack than a bare walk.
    pub unwinding_cpus: usize,
    pub buckets: usize,
    pub tables: usize,
    pub threads: usize,
    /// The threads whose waits are followed.
    pub waiters: usize,
    pub uncore: usize,
    pub call_sites: usize,
    pub called_functions: usize,
}

/// The loaded object. Dropping it detaches its programs.
pub struct Programs {
    object: Ebpf,
    /// Indexed by CPU number.
    pub cpus: Arc<SharedArray<CpuSlot>>,
    /// Whether the kernel has the hotplug step `perf:online`.
    pub follows_hotplug: bool,
    /// Whether they hold an arriving CPU.
    pub holds: bool,
    logger: EbpfLogger<LogLines>,
    log: mpsc::Receiver<String>,
}

impl Programs {
    /// Loads the object for following hotplug alone.
    pub fn for_hotplug(machine: &Machine, hold: Duration) -> Result<Self> {
        Self::load(machine, Config::new_zeroed(), Sizes::default(), hold)
    }

    /// Makes the maps. Each program is checked by the kernel only when it is first asked for.
    pub fn load(
        machine: &Machine,
        mut config: Config,
        sizes: Sizes,
        hold: Duration,
    ) -> Result<Self> {
        let perf_step = perf_step(machine);
        config.perf_step = perf_step.unwrap_or_default();
        config.hold_ns = hold.as_nanos() as u64;
        let cpus = machine.topology.possible.span();
        let entries = |count: usize| count.max(1) as u32;
        let for_calls = |count| if sizes.call_sites > 0 { count } else { 0 };
        let mut object = EbpfLoader::new()
            .btf(None)
            .override_global("CONFIG", config.as_bytes(), true)
            .map_max_entries("CPUS", entries(cpus))
            .map_max_entries("SCRATCH", entries(sizes.sampled_cpus))
            .map_max_entries("USER_STATE", entries(sizes.unwinding_cpus))
            .map_max_entries("MAPPINGS", entries(sizes.buckets))
            .map_max_entries("TABLES", entries(sizes.tables))
            .map_max_entries("RINGS", entries(sizes.sampled_cpus))
            .map_max_entries("THREADS", entries(sizes.threads))
            .map_max_entries("WAITERS", entries(sizes.waiters))
            .map_max_entries("WANTED", entries(sizes.waiters))
            .map_max_entries("UNCORE", entries(sizes.uncore))
            .map_max_entries(
                "OVERFLOWS",
                entries(sizes.sampled_cpus.min(1) * TRACKED_EVENTS),
            )
            .map_max_entries("CALL_SITES", entries(sizes.call_sites))
            .map_max_entries("CALL_TOTALS", entries(sizes.called_functions))
            .map_max_entries("CALL_STATE", entries(for_calls(MOST_CALL_STATE)))
            .map_max_entries(
                "NEW_PROCESSES",
                entries(for_calls(NEW_PROCESSES_BYTES as usize)),
            )
            .map_max_entries("HOTPLUG", HOTPLUG_RING_BYTES)
            .load(OBJECT)
            .map_err(io::Error::other)
            .during("load the BPF object")?;
        // The loader parses all of the kernel's types, even when it is told to use none.
        sys::trim_heap();
        let (sender, log) = mpsc::channel();
        let logger = EbpfLogger::init_with_logger(&mut object, LogLines(sender))
            .map_err(io::Error::other)
            .during("read the BPF programs' log")?;
        let slots = map_fd(&object, "CPUS")?;
        let cpus =
            Arc::new(SharedArray::map(slots.as_fd(), cpus).during("map the BPF programs' state")?);
        Ok(Self {
            object,
            cpus,
            follows_hotplug: perf_step.is_some(),
            holds: !hold.is_zero(),
            logger,
            log,
        })
    }

    /// A descriptor of one of the object's maps.
    pub fn map(&self, name: &str) -> Result<OwnedFd> {
        map_fd(&self.object, name)
    }

    /// One of its arrays, which has `len` values.
    pub fn shared<T: Words>(&self, name: &str, len: usize) -> Result<SharedArray<T>> {
        SharedArray::map(self.map(name)?.as_fd(), len)
            .during(format_args!("map the BPF array {name}"))
    }

    /// Has these threads watched from when they next run, or `from_exec` only.
    pub fn watch_threads(&mut self, threads: &[Tid], from_exec: bool) -> Result<()> {
        type Words = [u64; size_of::<ThreadCounts>() / 8];
        let flag = if from_exec { FROM_EXEC } else { 0 };
        self.with_hash_map::<u64, Words>("THREADS", |requests| {
            (threads.iter())
                .try_for_each(|tid| requests.insert(flag | u64::from(tid.0), Words::default(), 0))
        })
    }

    /// Does `work` on a hash map that says which threads to watch.
    pub fn with_hash_map<K: Pod, V: Pod>(
        &mut self,
        name: &str,
        work: impl FnOnce(&mut HashMap<&mut MapData, K, V>) -> Result<(), MapError>,
    ) -> Result<()> {
        let map = (self.object.map_mut(name)).ok_or(io::ErrorKind::NotFound.into());
        let done = |map| HashMap::try_from(map).and_then(|mut map| work(&mut map));
        map.and_then(|map| done(map).map_err(io::Error::other))
            .during("tell the BPF programs which threads to watch")?;
        (self.shared::<Control>("CONTROL", 1)?[0].watch_epoch).set(Time::now().0);
        Ok(())
    }

    /// Has the kernel check the program that is named after the raw tracepoint, once.
    pub fn verify(&mut self, tracepoint: &str) -> Result<()> {
        self.with_program(tracepoint, |program: &mut RawTracePoint| {
            if program.fd().is_ok() {
                Ok(())
            } else {
                program.load()
            }
        })
    }

    /// Attaches that program.
    pub fn hook(&mut self, tracepoint: &str) -> Result<()> {
        self.hook_as(tracepoint, tracepoint)
    }

    /// Attaches a program that has another name.
    pub fn hook_as(&mut self, name: &str, tracepoint: &str) -> Result<()> {
        self.verify(name)?;
        self.with_program(name, |program: &mut RawTracePoint| {
            program.attach(tracepoint).map(drop)
        })
    }

    /// Loads a program that perf events can run.
    pub fn overflow_handler(&mut self, name: &str) -> Result<OwnedFd> {
        self.with_program(name, |program: &mut PerfEvent| {
            program.load()?;
            Ok(program.fd()?.as_fd().try_clone_to_owned()?)
        })
    }

    /// Loads a program that uprobes can run.
    pub fn probe_handler(&mut self, name: &str) -> Result<OwnedFd> {
        self.with_program(name, |program: &mut UProbe| {
            program.load()?;
            Ok(program.fd()?.as_fd().try_clone_to_owned()?)
        })
    }

    /// Does `work` on the program of this name.
    pub fn with_program<'a, P: 'a, T>(
        &'a mut self,
        name: &str,
        work: impl FnOnce(&'a mut P) -> Result<T, aya::programs::ProgramError>,
    ) -> Result<T>
    where
        &'a mut P: TryFrom<&'a mut aya::programs::Program, Error = aya::programs::ProgramError>,
    {
        let program = self
            .object
            .program_mut(name)
            .ok_or(io::ErrorKind::NotFound.into());
        let done =
            program.and_then(|program| program.try_into().and_then(work).map_err(io::Error::other));
        done.during(format_args!("load the BPF program {name}"))
    }

    /// What the programs have logged since the last call.
    pub fn diagnostics(&mut self) -> impl Iterator<Item = Diagnostic> {
        self.logger.flush();
        self.log
            .try_iter()
            .map(|line| Diagnostic::new(DiagnosticKind::Bpf, line))
    }
}

fn map_fd(object: &Ebpf, name: &str) -> Result<OwnedFd> {
    let fd = match object.map(name) {
        Some(
            Map::Array(map)
            | Map::ArrayOfMaps(map)
            | Map::HashMap(map)
            | Map::HashOfMaps(map)
            | Map::RingBuf(map)
            | Map::CgroupArray(map),
        ) => map.fd().as_fd().try_clone_to_owned(),
        _ => Err(io::ErrorKind::NotFound.into()),
    };
    fd.during(format_args!("open the BPF map {name}"))
}

/// The steps' numbers differ between kernels.
fn perf_step(machine: &Machine) -> Option<u64> {
    let steps =
        std::fs::read_to_string(machine.sysfs.join("devices/system/cpu/hotplug/states")).ok()?;
    steps
        .lines()
        .find_map(|line| line.strip_suffix(": perf:online")?.trim().parse().ok())
}

/// Receives what the programs write through aya-log.
struct LogLines(mpsc::Sender<String>);

impl log::Log for LogLines {
    fn enabled(&self, _: &log::Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &log::Record<'_>) {
        // The receiver lives as long as the logger.
        let _ = self.0.send(record.args().to_string());
    }

    fn flush(&self) {}
}
