//! Building the kernel modules of `tests/models`.

use std::path::PathBuf;

use anyhow::Result;

use super::kernel::Kernel;
use crate::setup::{apt, cached};
use crate::shell::{Finish, assignment, command, files_below, hash_files, root};

/// The folder that holds the modules for `kernel`.
pub fn build(kernel: &Kernel) -> Result<PathBuf> {
    let sources = files_below(&root().join("tests/models"))?;
    let name = format!("models-{}-{:.12}", kernel.release, hash_files(&sources)?);
    cached(&name, |folder| {
        apt::install(&["make", "gcc-12", "libelf1"])?;
        command("cp", "").args(&sources).arg(folder).run()?;
        command("make", "-j2 modules CONFIG_DEBUG_INFO_BTF_MODULES= -C")
            .arg(kernel.headers())
            .arg(assignment("M", folder))
            .read()?;
        Ok(())
    })
}
