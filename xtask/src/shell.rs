//! Running other programs.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::Write as _;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context as _, Result, ensure};

/// The checkout.
pub fn root() -> PathBuf {
    // Cargo's value at run time stays right when a target folder is copied to another checkout.
    let xtask = env::var_os("CARGO_MANIFEST_DIR").unwrap_or(env!("CARGO_MANIFEST_DIR").into());
    let mut root = PathBuf::from(xtask);
    root.pop();
    root
}

/// A command, with arguments that are split at spaces.
pub fn command(program: impl AsRef<OsStr>, words: &str) -> Command {
    let mut command = Command::new(program);
    command.args(words.split_whitespace());
    command
}

/// Cargo, in the checkout.
pub fn cargo(words: &str) -> Command {
    let mut cargo = command("cargo", words);
    cargo.current_dir(root());
    // `cargo run` describes xtask in these. Build scripts that watch them would run again.
    let describes_xtask = |name: &str| {
        ["CARGO_PKG_", "CARGO_MANIFEST_"]
            .iter()
            .any(|p| name.starts_with(p))
    };
    for (name, _) in env::vars_os().filter(|(name, _)| describes_xtask(&name.to_string_lossy())) {
        cargo.env_remove(name);
    }
    cargo
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// A command that runs as root, through sudo unless we are root.
///
/// It is not told who asked: pmu would run its workloads as that user, and give them its files.
pub fn as_root(program: impl AsRef<OsStr>, words: &str) -> Command {
    let mut root = match is_root() {
        true => command("env", ""),
        false => command("sudo", "--preserve-env env"),
    };
    root.args(["-u", "SUDO_UID", "-u", "SUDO_GID"]);
    root.arg(program).args(words.split_whitespace());
    root
}

/// Where `PATH` has a program.
pub fn find_program(name: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH")?;
    let mut candidates = env::split_paths(&path).map(|dir| dir.join(name));
    candidates.find(|path| path.is_file())
}

/// `PATH` with more folders at its front.
pub fn path_with(folders: impl IntoIterator<Item = PathBuf>) -> Result<OsString> {
    let path = env::var_os("PATH").unwrap_or_default();
    Ok(env::join_paths(
        folders.into_iter().chain(env::split_paths(&path)),
    )?)
}

/// `NAME=value`, as `env` takes it.
pub fn assignment(name: &str, value: impl AsRef<OsStr>) -> OsString {
    [OsStr::new(name), value.as_ref()].join(OsStr::new("="))
}

/// Every file below `folder` but for build output, sorted.
pub fn files_below(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).with_context(|| format!("listing {}", folder.display()))? {
        let entry = entry?;
        if !entry.file_type()?.is_dir() {
            files.push(entry.path());
        } else if entry.file_name() != "target" {
            files.extend(files_below(&entry.path())?);
        }
    }
    files.sort();
    Ok(files)
}

/// The SHA-256 of some files of the checkout, with their names.
pub fn hash_files(files: &[PathBuf]) -> Result<String> {
    let mut list = tempfile::NamedTempFile::new()?;
    let names = files.iter().flat_map(|file| file.strip_prefix(root()));
    let sums = command("sha256sum", "")
        .args(names)
        .current_dir(root())
        .read()?;
    list.write_all(sums.as_bytes())?;
    let mut sum = command("sha256sum", "").stdin(list.reopen()?).read()?;
    sum.truncate(64);
    Ok(sum)
}

/// Ways to run a [`Command`] to its end.
pub trait Finish {
    /// Shows its output. A failure is an error.
    fn run(&mut self) -> Result<()>;

    /// Gives its standard output, trimmed. Its messages appear only in the error of a failure.
    fn read(&mut self) -> Result<String>;

    /// Whether it exists and succeeds. It shows nothing.
    fn works(&mut self) -> bool {
        self.read().is_ok()
    }
}

impl Finish for Command {
    fn run(&mut self) -> Result<()> {
        let status = self.status().with_context(|| cannot_start(self))?;
        ensure!(status.success(), "`{}` failed: {status}", shown(self));
        Ok(())
    }

    fn read(&mut self) -> Result<String> {
        let output = self.output().with_context(|| cannot_start(self))?;
        let stdout = String::from_utf8_lossy(&output.stdout);
        ensure!(
            output.status.success(),
            "`{}` failed: {}\n{stdout}{}",
            shown(self),
            output.status,
            String::from_utf8_lossy(&output.stderr)
        );
        Ok(stdout.trim().to_owned())
    }
}

/// Runs a command with its standard output copied to `sink`, and gives whether it succeeded.
pub fn run_into(command: &mut Command, sink: &mut dyn std::io::Write) -> Result<bool> {
    let spawned = command.stdout(Stdio::piped()).spawn();
    let mut child = spawned.with_context(|| cannot_start(command))?;
    std::io::copy(&mut child.stdout.take().context("no pipe")?, sink)?;
    Ok(child.wait()?.success())
}

fn cannot_start(command: &Command) -> String {
    format!("cannot start {}", command.get_program().display())
}

fn shown(command: &Command) -> String {
    let words = [command.get_program()]
        .into_iter()
        .chain(command.get_args());
    words
        .map(OsStr::to_string_lossy)
        .collect::<Vec<_>>()
        .join(" ")
}
