//! The user who ran `sudo`.

use std::ffi::{CStr, OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// The user on whose behalf this process runs as root.
#[derive(Clone, Debug)]
pub struct Invoker {
    pub uid: u32,
    pub gid: u32,
    /// `None` if the user database does not know the id.
    pub account: Option<PasswdEntry>,
}

/// What the user database says.
#[derive(Clone, Debug)]
pub struct PasswdEntry {
    pub name: OsString,
    pub home: PathBuf,
    pub groups: Vec<u32>,
}

impl Invoker {
    /// `None` unless another user became root through `sudo`.
    pub fn through_sudo() -> Option<Self> {
        let id = |variable| std::env::var(variable).ok()?.parse::<u32>().ok();
        let (uid, gid) = (id("SUDO_UID")?, id("SUDO_GID")?);
        (rustix::process::geteuid().is_root() && uid != 0).then(|| Self {
            uid,
            gid,
            account: PasswdEntry::look_up(uid, gid),
        })
    }
}

impl PasswdEntry {
    fn look_up(uid: u32, gid: u32) -> Option<Self> {
        let mut entry = std::mem::MaybeUninit::<libc::passwd>::uninit();
        let mut text = vec![0; 1 << 16];
        let mut found = std::ptr::null_mut();
        // SAFETY: each pointer is to storage of the stated size that outlives the call.
        unsafe {
            libc::getpwuid_r(
                uid,
                entry.as_mut_ptr(),
                text.as_mut_ptr(),
                text.len(),
                &mut found,
            )
        };
        // SAFETY: `found` is null, or points to `entry`, now filled in.
        let entry = unsafe { found.as_ref() }?;
        // SAFETY: both strings end in NUL and lie in `text`, which is still alive.
        let (name, home) = unsafe { (CStr::from_ptr(entry.pw_name), CStr::from_ptr(entry.pw_dir)) };

        const MOST_GROUPS: i32 = 65536;
        let mut groups = vec![gid; MOST_GROUPS as usize];
        let mut count = MOST_GROUPS;
        // SAFETY: `groups` has room for `count` ids.
        unsafe { libc::getgrouplist(name.as_ptr(), gid, groups.as_mut_ptr(), &mut count) };
        groups.truncate(count as usize);
        Some(Self {
            name: OsStr::from_bytes(name.to_bytes()).into(),
            home: OsStr::from_bytes(home.to_bytes()).into(),
            groups,
        })
    }
}
