//! The kernel modules of `tests/models`.

use std::ffi::CString;
use std::fs::File;
use std::path::{Path, PathBuf};

use rustix::system::{delete_module, finit_module};

use super::{read, refuse_elsewhere, write};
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
        Self::load("uncore_model", "")
    }

    /// The core PMU `cpu`, with four counters and two offcore registers.
    #[track_caller]
    pub fn cpu() -> Self {
        Self::load("cpu_model", "")
    }

    /// `ibs_op` and `ibs_fetch`, with module parameters such as `per_task=0`.
    #[track_caller]
    pub fn ibs(parameters: &str) -> Self {
        Self::load("ibs_model", parameters)
    }

    #[track_caller]
    pub(super) fn load(name: &str, parameters: &str) -> Self {
        refuse_elsewhere();
        let path = Path::new("/models").join(name).with_extension("ko");
        let file = File::open(path).expect("the built model");
        let parameters = CString::new(parameters).expect("parameters without NUL");
        finit_module(file, &parameters, 0).expect("loading the model");
        Self { name: name.into() }
    }

    /// Changes a parameter of the loaded module.
    #[track_caller]
    pub fn set(&self, parameter: &str, value: &str) {
        write(self.parameter(parameter), value);
    }

    /// A numeric parameter of the loaded module.
    #[track_caller]
    pub fn get(&self, parameter: &str) -> u64 {
        read(self.parameter(parameter)).parse().expect("a number")
    }

    fn parameter(&self, name: &str) -> PathBuf {
        format!("/sys/module/{}/parameters/{name}", self.name).into()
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
