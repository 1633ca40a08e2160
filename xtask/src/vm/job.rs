//! The folder through which a guest gets its task and hands back the result.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt as _;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use anyhow::Result;
use tempfile::TempDir;

use super::kernel::Kernel;
use super::{Guest, models};
use crate::arch::Arch;
use crate::setup::apt::{Archive, With};
use crate::setup::{cache, cached};
use crate::shell::{assignment, root};

/// What a guest of another architecture has in place of the host's programs.
const FOREIGN_ROOT: [&str; 6] = [
    "bash",
    "coreutils",
    "dash",
    "grep",
    "libgcc-s1",
    "linux-perf",
];

/// The host's variables that a guest sees.
const PASSED_ON: [&str; 4] = ["CI", "PMU_TEST_DATA", "RUST_LOG", "TERM"];

/// One task for a guest.
pub struct Job(TempDir);

impl Job {
    pub fn new(
        guest: &Guest,
        programs: &Path,
        words: &[OsString],
        interactive: bool,
    ) -> Result<Self> {
        let job = Self(tempfile::Builder::new().prefix("pmu-vm").tempdir()?);
        for script in ["mounts", "session"] {
            fs::copy(root().join("tests/vm").join(script), job.path(script))?;
        }
        let (system, models) = if guest.arch == Arch::HOST {
            (
                "/".into(),
                models::build(&Kernel::get(guest.kernel, guest.arch)?)?,
            )
        } else {
            (foreign_root(guest.arch)?, PathBuf::new())
        };
        let mut visible = vec![root(), programs.to_owned(), cache()?];
        visible.extend(env::var_os("PMU_TEST_DATA").map(PathBuf::from));
        let share = guest.share.as_deref().map(fs::canonicalize).transpose()?;
        let settings = [
            line("system=", [system]),
            line("models=", [models]),
            line("share=", share),
            line("interactive=", interactive.then_some("yes")),
            line("set -- ", visible),
        ];
        fs::write(job.path("settings"), settings.concat())?;

        let mut path = programs.as_os_str().to_owned();
        path.push(":/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/guest/bin");
        let mut env = vec![
            assignment("PATH", path),
            "HOME=/tmp".into(),
            "LANG=C.UTF-8".into(),
        ];
        env.extend(
            PASSED_ON
                .iter()
                .filter_map(|name| Some(assignment(name, env::var_os(name)?))),
        );
        fs::write(
            job.path("command"),
            line("exec /usr/bin/env -i ", env.iter().chain(words)),
        )?;
        // Init waits for this line, and sets its clock by it.
        fs::write(
            job.path("go"),
            format!("{}\n", UNIX_EPOCH.elapsed()?.as_secs()),
        )?;
        Ok(job)
    }

    pub fn folder(&self) -> &Path {
        self.0.path()
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder().join(name)
    }

    /// The command's exit status, if it has ended.
    pub fn status(&self) -> Option<u8> {
        fs::read_to_string(self.path("status"))
            .ok()?
            .trim()
            .parse()
            .ok()
    }
}

fn foreign_root(arch: Arch) -> Result<PathBuf> {
    let unpack =
        |folder: &Path| Archive::open(arch)?.unpack(&FOREIGN_ROOT, With::Everything, folder);
    cached(&format!("root-{}", arch.debian()), unpack)
}

/// A line of shell: `start`, then each word quoted.
fn line(start: &str, words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Vec<u8> {
    let mut line = start.as_bytes().to_vec();
    for word in words {
        let parts: Vec<_> = word
            .as_ref()
            .as_bytes()
            .split(|&byte| byte == b'\'')
            .collect();
        line.extend([b"'", &parts.join(&br"'\''"[..])[..], b"' "].concat());
    }
    line.push(b'\n');
    line
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::shell::{Finish, command};

    /// A shell reads quoted words back unchanged.
    #[test]
    fn quoting_survives_a_shell() {
        let script = line("printf '<%s>' ", ["it's", "", "$HOME `x` \\\n*"]);
        let printed = command("sh", "-c").arg(OsStr::from_bytes(&script)).read();
        assert_eq!(printed.unwrap(), "<it's><><$HOME `x` \\\n*>");
    }
}
