//! An exact number of page faults in one function.

use std::arch::asm;
use std::hint::black_box;
use std::ptr;

use anyhow::Result;
use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap_anonymous, munmap};

use crate::workers::Workers;

/// The most pages mapped at a time.
const BATCH: u64 = 4096;

/// Each worker takes exactly COUNT page faults in `touch_pages`, called from `fault_in`
#[derive(clap::Args)]
pub struct Faults {
    count: u64,
    #[command(flatten)]
    workers: Workers,
}

impl Faults {
    pub fn run(&self) -> Result<()> {
        self.workers.run(self.count, &|count| {
            for done in (0..count).step_by(BATCH as usize) {
                fault_in(BATCH.min(count - done) as usize)?;
            }
            Ok(())
        })
    }
}

#[unsafe(no_mangle)]
#[inline(never)]
fn fault_in(pages: usize) -> Result<()> {
    let page = rustix::param::page_size();
    let size = pages * page;
    let access = ProtFlags::READ | ProtFlags::WRITE;
    // SAFETY: the mapping is new, used only here, and not touched after it is unmapped.
    unsafe {
        let start = mmap_anonymous(ptr::null_mut(), size, access, MapFlags::PRIVATE)?;
        // This fails only on a kernel that has no huge pages.
        madvise(start, size, Advice::LinuxNoHugepage).ok();
        warm_up();
        touch_pages(start.cast(), pages, page);
        munmap(start, size)?;
    }
    Ok(())
}

/// Takes the faults that the code and the stack of `touch_pages` would take.
#[inline(never)]
fn warm_up() {
    const CODE_SIZE_BOUND: usize = 256;
    black_box(&mut [1_u8; 1024]);
    let code = touch_pages as *const u8;
    // SAFETY: both addresses are in this program's code, of which more follows the function.
    unsafe {
        code.read_volatile();
        code.wrapping_add(CODE_SIZE_BOUND).read_volatile();
    }
}

/// Writes to each page. In assembly, so that an unoptimised build calls nothing.
///
/// # Safety
///
/// `start` must have `pages` writable pages, at least one.
#[unsafe(no_mangle)]
#[inline(never)]
unsafe extern "C" fn touch_pages(start: *mut u8, pages: usize, page: usize) {
    // SAFETY: the caller gives the pages.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!(
            "2: mov byte ptr [{at}], 1",
            "add {at}, {page}",
            "dec {left}",
            "jnz 2b",
            at = inout(reg) start => _,
            left = inout(reg) pages => _,
            page = in(reg) page,
        );
        #[cfg(target_arch = "aarch64")]
        asm!(
            "2: strb wzr, [{at}]",
            "add {at}, {at}, {page}",
            "subs {left}, {left}, 1",
            "b.ne 2b",
            at = inout(reg) start => _,
            left = inout(reg) pages => _,
            page = in(reg) page,
        );
    }
}
