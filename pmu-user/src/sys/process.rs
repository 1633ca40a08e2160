//! A child that waits just before `exec`, and the scheduling and limits of this process.

use std::io::{self, PipeWriter, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::thread::JoinHandle;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::{Invoker, checked};

/// A forked child that has not run its command yet. Dropped, or if this process dies, it never
/// does: it waits on a pipe rather than in a stop, so it cannot be left behind.
#[derive(Debug)]
pub struct PreparedChild {
    pub pid: u32,
    gate: PipeWriter,
    /// `spawn` returns only after `exec`, so it runs in a thread of its own.
    spawning: JoinHandle<io::Result<()>>,
}

impl PreparedChild {
    /// Forks. With `user`, the child gives up root for that user.
    pub fn fork(mut command: Command, user: Option<Invoker>) -> io::Result<Self> {
        let (mut gate_exit, gate) = io::pipe()?;
        let (mut pid_reader, mut pid_writer) = io::pipe()?;
        let inherited_gate = gate.as_raw_fd();
        let files = *ORIGINAL_FILE_LIMIT;
        let hold = move || {
            // SAFETY: this is the child's own copy of the descriptor, which nothing there uses.
            unsafe { libc::close(inherited_gate) };
            setrlimit(Resource::Nofile, files)?;
            if let Some(user) = &user {
                let groups = user
                    .account
                    .as_ref()
                    .map_or(&[][..], |account| &account.groups);
                // SAFETY: the pointer and length are those of one slice; the rest are integers.
                unsafe {
                    checked(libc::setgroups(groups.len(), groups.as_ptr()))?;
                    checked(libc::setgid(user.gid))?;
                    checked(libc::setuid(user.uid))?;
                }
            }
            pid_writer.write_all(&std::process::id().to_ne_bytes())?;
            if gate_exit.read_exact(&mut [0]).is_err() {
                // SAFETY: leaves at once, without running anything of the parent's.
                unsafe { libc::_exit(1) };
            }
            Ok(())
        };
        // SAFETY: between fork and exec, `hold` only makes system calls: it takes no lock and
        // allocates nothing.
        unsafe { command.pre_exec(hold) };
        let spawning = std::thread::Builder::new().spawn(move || command.spawn().map(drop))?;

        let mut pid = [0; 4];
        match pid_reader.read_exact(&mut pid) {
            Ok(()) => Ok(Self {
                pid: u32::from_ne_bytes(pid),
                gate,
                spawning,
            }),
            Err(error) => Err(spawned(spawning).err().unwrap_or(error)),
        }
    }

    /// Lets the child go on, and returns once `exec` has succeeded or failed.
    pub fn exec(mut self) -> io::Result<()> {
        self.gate.write_all(&[0])?;
        spawned(self.spawning)
    }
}

fn spawned(thread: JoinHandle<io::Result<()>>) -> io::Result<()> {
    thread
        .join()
        .map_err(|_| io::Error::other("the launching thread panicked"))?
}

/// How a child ended, and the CPU time that it and its children used.
#[derive(Clone, Copy, Debug)]
pub struct Reaped {
    pub status: ExitStatus,
    pub user: Duration,
    pub system: Duration,
}

/// Waits for a child to end.
pub fn reap(pid: u32) -> io::Result<Reaped> {
    let mut status = 0;
    // SAFETY: `rusage` is made of integers, for which zero is valid.
    let mut usage: libc::rusage = unsafe { std::mem::zeroed() };
    // SAFETY: both pointers are to locals of the right type.
    checked(unsafe { libc::wait4(pid.cast_signed(), &mut status, 0, &mut usage) })?;
    let time = |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
    Ok(Reaped {
        status: ExitStatus::from_raw(status),
        user: time(usage.ru_utime),
        system: time(usage.ru_stime),
    })
}

/// Commands get this back, since some programs misbehave with a high limit.
static ORIGINAL_FILE_LIMIT: std::sync::LazyLock<Rlimit> =
    std::sync::LazyLock::new(|| getrlimit(Resource::Nofile));

/// Raises a limit as far as this process may, and says whether it rose.
pub fn raise_limit(resource: Resource) -> bool {
    // The kernel's default for `fs.nr_open`, past which not even root may go.
    const MOST_FILES: u64 = 1 << 20;
    std::sync::LazyLock::force(&ORIGINAL_FILE_LIMIT);
    let before = getrlimit(resource);
    let privileged = (resource == Resource::Nofile).then_some(MOST_FILES);
    let rank = |limit: Option<u64>| limit.unwrap_or(u64::MAX);
    [privileged, before.maximum].into_iter().any(|limit| {
        rank(limit) > rank(before.current)
            && setrlimit(
                resource,
                Rlimit {
                    current: limit,
                    // Lowered, it could not be given back to a later command.
                    maximum: std::cmp::max_by_key(limit, before.maximum, |&limit| rank(limit)),
                },
            )
            .is_ok()
    })
}

/// Whether SIGHUP is ignored, as under `nohup`.
pub fn ignores_hangup() -> bool {
    // SAFETY: `sigaction` is made of integers and an optional pointer, for which zero is valid.
    let mut action: libc::sigaction = unsafe { std::mem::zeroed() };
    // SAFETY: without a new action the call only writes the present one, to a local of its type.
    let asked = unsafe { libc::sigaction(libc::SIGHUP, std::ptr::null(), &raw mut action) };
    asked == 0 && action.sa_sigaction == libc::SIG_IGN
}

/// Puts the calling thread ahead of all ordinary ones, if it has the right to.
pub fn run_first() -> io::Result<()> {
    let priority = libc::sched_param { sched_priority: 1 };
    let policy = libc::SCHED_FIFO | libc::SCHED_RESET_ON_FORK;
    // SAFETY: the pointer is to a local of the right type.
    checked(unsafe { libc::sched_setscheduler(0, policy, &priority) }).map(drop)
}
