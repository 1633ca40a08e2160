//! Code and threads that come and go, each of which takes a page fault.

use std::fs::{self, File};
use std::io::Write as _;
use std::ptr::null_mut;
use std::time::Duration;

use anyhow::{Result, ensure};
use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap, mmap_anonymous, munmap};

/// `mov byte [rdi], 1; ret`.
const CODE: [u8; 4] = [0xc6, 0x07, 0x01, 0xc3];
const FUNCTION_BYTES: usize = 64;
const PAGE: usize = 4096;

/// Prints `ready`, faults until it reads a line, and goes through COUNT things. Then it prints `done`, and faults in the JIT function `jit_first`, which it named
/// before them all, until its input ends
#[derive(clap::Args)]
pub struct Churn {
    what: What,
    count: usize,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum What {
    /// Functions in a perf map, each at a new address
    Jit,
    /// Files in the working folder that are mapped at a new address, run and deleted
    Files,
    /// Threads, each with a name of its own
    Threads,
}

impl Churn {
    pub fn run(&self) -> Result<()> {
        ensure!(cfg!(target_arch = "x86_64"), "its code is for x86-64");
        let (page, arena) = (
            anonymous(PAGE)?,
            anonymous((self.count + 1) * FUNCTION_BYTES)?,
        );
        let path = format!("/tmp/perf-{}.map", std::process::id());
        let mut map = File::create(&path)?;
        let mut compile = |number: usize, name: &str| {
            let start = arena + number * FUNCTION_BYTES;
            // SAFETY: the arena has room for this function, and nothing runs there.
            unsafe { *(start as *mut [u8; 4]) = CODE };
            let line = format!("{start:x} {FUNCTION_BYTES:x} {name}\n");
            map.write_all(line.as_bytes()).map(|()| start)
        };
        let first = compile(0, "jit_first")?;
        println!("ready");
        until_input(|| {
            crate::pulse::fault();
            Ok(())
        })?;
        let mut threads = Vec::new();
        for number in 1..=self.count {
            match self.what {
                What::Jit => fault(
                    compile(
                        number,
                        &format!("LazyCompile:*handler_{number} /srv/app/routes.js"),
                    )?,
                    page,
                )?,
                What::Files => run_file(number, page)?,
                What::Threads => {
                    let thread = std::thread::Builder::new().name(format!("worker-{number}"));
                    threads.push(thread.stack_size(1 << 16).spawn(crate::pulse::fault)?);
                }
            }
            // The profiler is to see them, not lose them.
            if number % 200 == 0 {
                ensure!(threads.drain(..).all(|thread| thread.join().is_ok()));
                std::thread::sleep(Duration::from_millis(4));
            }
        }
        println!("done");
        until_input(|| fault(first, page))?;
        Ok(fs::remove_file(path)?)
    }
}

/// Takes a step every 10 ms, until a line comes or the input ends.
fn until_input(step: impl Fn() -> Result<()>) -> Result<()> {
    let input = std::thread::spawn(|| std::io::stdin().lines().next());
    while !input.is_finished() {
        step()?;
        std::thread::sleep(Duration::from_millis(10));
    }
    Ok(())
}

fn anonymous(len: usize) -> Result<usize> {
    let rights = ProtFlags::READ | ProtFlags::WRITE | ProtFlags::EXEC;
    // SAFETY: a fresh mapping.
    Ok(unsafe { mmap_anonymous(null_mut(), len, rights, MapFlags::PRIVATE) }? as usize)
}

fn run_file(number: usize, page: usize) -> Result<()> {
    let name = &format!("plugin-{number}.so");
    fs::write(name, CODE)?;
    let rights = ProtFlags::READ | ProtFlags::EXEC;
    // SAFETY: a fresh mapping.
    let code = unsafe {
        mmap(
            ((1 << 40) + 2 * PAGE * number) as _,
            PAGE,
            rights,
            MapFlags::PRIVATE,
            File::open(name)?,
            0,
        )
    }?;
    fault(code as usize, page)?;
    // SAFETY: the call into it has returned.
    unsafe { munmap(code, PAGE) }?;
    Ok(fs::remove_file(name)?)
}

fn fault(code: usize, page: usize) -> Result<()> {
    // SAFETY: `code` holds `CODE`, which writes to its argument, a page that holds nothing.
    unsafe {
        madvise(page as _, PAGE, Advice::LinuxDontNeed)?;
        std::mem::transmute::<usize, extern "C" fn(usize)>(code)(page);
    }
    Ok(())
}
