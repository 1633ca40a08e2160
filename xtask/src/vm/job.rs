//! The folder through which a guest gets its task and hands back the result.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt as _;
use std::path::{Path, PathBuf};

use anyhow::Result;
use tempfile::TempDir;

use super::kernel::Kernel;
use super::{Guest, models};
use crate::arch::Arch;
use crate::setup::apt::{Archive, With};
use crate::setup::{cache, cached};
use crate::shell::{Finish, assignment, command, root};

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
pub struct Job {
    folder: TempDir,
    pub kernel: Kernel,
    pub interactive: bool,
}

impl Job {
    pub fn new(
        guest: &Guest,
        programs: &Path,
        words: &[OsString],
        interactive: bool,
    ) -> Result<Self> {
        let job = Self {
            folder: tempfile::Builder::new().prefix("pmu-vm").tempdir()?,
            kernel: Kernel::get(guest.kernel, guest.arch)?,
            interactive,
        };
        job.write_initramfs(guest.arch)?;

        let (system, models) = if guest.arch == Arch::HOST {
            ("/".into(), models::build(&job.kernel)?)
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
        Ok(job)
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder().join(name)
    }

    /// Whether the guest got as far as its command.
    pub fn started(&self) -> bool {
        self.path("started").exists()
    }

    /// The command's exit status, if it has ended.
    pub fn status(&self) -> Option<u8> {
        fs::read_to_string(self.path("status"))
            .ok()?
            .trim()
            .parse()
            .ok()
    }

    /// What the kernel and init printed.
    pub fn console(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.path("console")).unwrap_or_default()).into_owned()
    }

    fn write_initramfs(&self, arch: Arch) -> Result<()> {
        let tree = tempfile::tempdir()?;
        command("cp", "-r")
            .args([
                root().join("tests/vm/."),
                self.kernel.boot_modules(),
                busybox(arch)?,
            ])
            .arg(tree.path())
            .run()?;
        command(busybox(Arch::HOST)?, "sh -c")
            .arg("find . | cpio -o -H newc")
            .current_dir(&tree)
            .stdout(File::create(self.path("initramfs"))?)
            .read()?;
        Ok(())
    }
}

fn busybox(arch: Arch) -> Result<PathBuf> {
    let unpack =
        |folder: &Path| Archive::open(arch)?.unpack(&["busybox-static"], With::Nothing, folder);
    Ok(cached(&format!("busybox-{}", arch.debian()), unpack)?.join("bin/busybox"))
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

    /// A shell reads quoted words back unchanged.
    #[test]
    fn quoting_survives_a_shell() {
        let script = line("printf '<%s>' ", ["it's", "", "$HOME `x` \\\n*"]);
        let printed = command("sh", "-c").arg(OsStr::from_bytes(&script)).read();
        assert_eq!(printed.unwrap(), "<it's><><$HOME `x` \\\n*>");
    }
}
