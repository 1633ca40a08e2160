//! What another tool, or a sandbox, does to a profiler's BPF programs.

use std::ffi::OsString;
use std::io;
use std::os::unix::process::CommandExt;

use anyhow::{Result, ensure};
use perf_event_open_sys::bindings::{PERF_TYPE_TRACEPOINT, perf_event_attr};

const BPF_PROG_LOAD: u32 = 5;
const PROG_TYPE_TRACEPOINT: u64 = 5;
const KTIME_GET_NS: u64 = 5;

fn checked(result: impl Into<i64>) -> io::Result<i32> {
    match result.into() {
        ..0 => Err(io::Error::last_os_error()),
        result => Ok(result as i32),
    }
}

/// Calls `getppid` COUNT times, with a slow BPF program on that call's tracepoint. The program
/// runs for the whole machine, so this is for guests
#[derive(clap::Args)]
pub struct Traced {
    count: u64,
}

impl Traced {
    pub fn run(&self) -> Result<()> {
        ensure!(
            pmu_tests::guest::in_guest(),
            "this traces the whole machine"
        );
        // `call bpf_ktime_get_ns` many times, then `r0 = 0` and `exit`.
        let mut code = vec![0x85 | KTIME_GET_NS << 32; 20];
        code.extend([0xb7, 0x95]);
        let load = [
            PROG_TYPE_TRACEPOINT | (code.len() as u64) << 32,
            code.as_ptr() as u64,
            c"Dual MIT/GPL".as_ptr() as u64,
        ];
        let id =
            std::fs::read_to_string("/sys/kernel/tracing/events/syscalls/sys_enter_getppid/id")?;
        let mut attr = perf_event_attr {
            size: size_of::<perf_event_attr>() as u32,
            type_: PERF_TYPE_TRACEPOINT,
            config: id.trim().parse()?,
            ..perf_event_attr::default()
        };
        // SAFETY: each pointer is to a whole value that outlives its call.
        unsafe {
            let size = size_of_val(&load);
            let program = checked(libc::syscall(
                libc::SYS_bpf,
                BPF_PROG_LOAD,
                &raw const load,
                size,
            ))?;
            let event = checked(perf_event_open_sys::perf_event_open(
                &mut attr, 0, -1, -1, 0,
            ))?;
            checked(perf_event_open_sys::ioctls::SET_BPF(event, program as u32))?;
        }
        crate::getppid::call_getppid(self.count);
        Ok(())
    }
}

/// Runs COMMAND where BPF maps can be made, but every program is refused
#[derive(clap::Args)]
pub struct NoPrograms {
    #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
    command: Vec<OsString>,
}

impl NoPrograms {
    pub fn run(&self) -> Result<()> {
        let step = |code: u32, k: u32, skip_unless_equal: u8| libc::sock_filter {
            code: code as u16,
            jt: 0,
            jf: skip_unless_equal,
            k,
        };
        let load = libc::BPF_LD | libc::BPF_W | libc::BPF_ABS;
        let compare = libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K;
        let mut filter = [
            step(load, std::mem::offset_of!(libc::seccomp_data, nr) as u32, 0),
            step(compare, libc::SYS_bpf as u32, 3),
            step(
                load,
                std::mem::offset_of!(libc::seccomp_data, args) as u32,
                0,
            ),
            step(compare, BPF_PROG_LOAD, 1),
            step(
                libc::BPF_RET,
                libc::SECCOMP_RET_ERRNO | libc::EINVAL as u32,
                0,
            ),
            step(libc::BPF_RET, libc::SECCOMP_RET_ALLOW, 0),
        ];
        let program = libc::sock_fprog {
            len: filter.len() as u16,
            filter: filter.as_mut_ptr(),
        };
        // SAFETY: the kernel only copies the filter.
        checked(unsafe {
            libc::prctl(
                libc::PR_SET_SECCOMP,
                libc::SECCOMP_MODE_FILTER,
                &raw const program,
            )
        })?;
        let mut command = std::process::Command::new(&self.command[0]);
        Err(command.args(&self.command[1..]).exec().into())
    }
}
