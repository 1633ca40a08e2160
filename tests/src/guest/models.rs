//! The kernel modules of `tests/models`.

use std::ffi::CString;
use std::fs::File;
use std::path::Path;

use rustix::system::{delete_module, finit_module};

use super::refuse_elsewhere;
use crate::wait_until;

/// A loaded model. Dropping it unloads it, so end every user of its PMUs first.
#[must_use = "dropping it unloads the model"]
pub struct Model {
    name: String,
}

impl Model {
    /// The uncore boxes `uncore_model_0` and `uncore_model_1`.
    #[track_caller]
    pub fn uncore() -> Self {
        Self::load("uncore_model")
    }

    #[track_caller]
    pub(super) fn load(name: &str) -> Self {
        refuse_elsewhere();
        let path = Path::new("/models").join(name).with_extension("ko");
        let file = File::open(path).expect("the built model");
        finit_module(file, c"", 0).expect("loading the model");
        Self { name: name.into() }
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        // After a failure, events may still be open. The guest's runner unloads it then.
        if std::thread::panicking() {
            return;
        }
        let name = CString::new(self.name.as_str()).expect("a name without NUL");
        // BPF maps let go of their events a little after they are closed.
        wait_until("the model's events to close", || {
            delete_module(&name, libc::O_NONBLOCK).is_ok()
        });
    }
}
