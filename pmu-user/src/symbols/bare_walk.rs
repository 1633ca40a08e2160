//! Whether a bare walk of the frame pointers came far enough, which the kernel does not say.

use pmu_common::ring::MAX_FRAMES;

use crate::record::Truncation;

/// What is known of one frame of such a walk.
pub enum Reached<'a> {
    Function(&'a str),
    /// Code without a name, or an address that is no code.
    Nameless,
    /// A binary that was not found, which may hold anything.
    MissingBinary,
}

/// Why a walk of `depth` entries, with these `frames` from the outermost in, is not whole.
///
/// C libraries keep no frame pointers, so a walk that reaches the code which starts the program or
/// the thread is as whole as any can be. Garbage may follow that.
pub fn truncation<'a>(
    depth: usize,
    mut frames: impl Iterator<Item = Reached<'a>>,
) -> Option<Truncation> {
    let may_be_first = |frame| match frame {
        Reached::Function(name) => starts_a_thread(name),
        Reached::Nameless => false,
        Reached::MissingBinary => depth < MAX_FRAMES,
    };
    (!frames.any(may_be_first)).then_some(match depth {
        MAX_FRAMES.. => Truncation::Depth,
        _ => Truncation::FramePointer,
    })
}

fn starts_a_thread(function: &str) -> bool {
    matches!(
        function
            .trim_start_matches('_')
            .split('@')
            .next()
            .unwrap_or_default(),
        "start"
            | "main"
            | "libc_start_main"
            | "libc_start_main_impl"
            | "libc_start_call_main"
            | "dl_start_user"
            | "start_thread"
            | "thread_start"
            | "clone"
            | "clone3"
            | "runtime.goexit"
            | "runtime.goexit.abi0"
            | "runtime.mstart"
            | "runtime.mstart.abi0"
    )
}
