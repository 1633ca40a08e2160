//! The seam at which tests stand in for the kernel's answer to `perf_event_open`.

use std::cell::Cell;
use std::io;

use perf_event_open_sys::bindings::perf_event_attr;
use rustix::io::Errno;

type Answer = fn(&perf_event_attr) -> Result<(), Errno>;

thread_local!(static ANSWER: Cell<Answer> = const { Cell::new(|_| Ok(())) });

/// Makes this thread's opens fail wherever `answer` does.
pub fn answer_opens_with(answer: Answer) {
    ANSWER.set(answer);
}

pub(super) fn intercept_open(attr: &perf_event_attr) -> io::Result<()> {
    Ok(ANSWER.get()(attr)?)
}
