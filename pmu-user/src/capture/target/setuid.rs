//! The kernel takes all events from a thread that runs a program with more rights, and says nothing.

use std::fs::{self, File, Metadata};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use rustix::fs::{Access, Mode, StatVfsMountFlags, access, getxattr, statvfs};
use rustix::process::{getegid, geteuid};

use crate::sys::{Invoker, PasswdEntry};

/// What happens, and the way out.
pub const SETUID_EXEC: &str = "the kernel takes all events from a program that is setuid or setgid, has \
    file capabilities or cannot be read by its user; watch it with -a or -G";

/// Whether `program` is such a one, for `user` or else for ours. `None` if it cannot be found.
pub(super) fn raises_rights(program: &Path, user: Option<&Invoker>) -> Option<bool> {
    let path = if program.components().count() > 1 {
        program.to_owned()
    } else {
        std::env::split_paths(&std::env::var_os("PATH")?)
            .map(|folder| folder.join(program))
            .find(|path| path.is_file())?
    };
    let file = path.metadata().ok()?;
    let ours = (geteuid().as_raw(), getegid().as_raw());
    let (uid, gid) = user.map_or(ours, |user| (user.uid, user.gid));
    let mode = Mode::from_raw_mode(file.mode());
    let has_capabilities = getxattr(&path, "security.capability", &mut [0_u8; 0]).is_ok();
    let asks = mode.contains(Mode::SUID) && file.uid() != uid
        || mode.contains(Mode::SGID | Mode::XGRP) && file.gid() != gid
        || has_capabilities && uid != 0;
    let is_ignored = statvfs(&path)
        .ok()?
        .f_flag
        .contains(StatVfsMountFlags::NOSUID)
        || rustix::thread::no_new_privs().ok()?;
    let keeps_events = || fs::read("/proc/sys/fs/suid_dumpable").is_ok_and(|mode| mode == b"1\n");
    let is_secret = match user {
        Some(user) => !may_read(user, &file),
        None => access(&path, Access::READ_OK).is_err(),
    };
    Some((asks && !is_ignored && !is_script(&path) || is_secret) && !keeps_events())
}

/// By the file's mode alone.
fn may_read(user: &Invoker, file: &Metadata) -> bool {
    let is_member = |account: &PasswdEntry| account.groups.contains(&file.gid());
    let right = if file.uid() == user.uid {
        Mode::RUSR
    } else if file.gid() == user.gid || user.account.as_ref().is_some_and(is_member) {
        Mode::RGRP
    } else {
        Mode::ROTH
    };
    Mode::from_raw_mode(file.mode()).contains(right)
}

/// The kernel gives a script no rights.
fn is_script(path: &Path) -> bool {
    let mut start = [0; 2];
    let read = File::open(path).and_then(|file| file.read_exact_at(&mut start, 0));
    read.is_ok() && start == *b"#!"
}
