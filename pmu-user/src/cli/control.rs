//! `--control`: perf's protocol, by which another program switches the events on and off.

use std::fs::File;
use std::io;
use std::os::fd::{OwnedFd, RawFd};
use std::os::unix::fs::FileTypeExt;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use rustix::event::PollFlags;
use rustix::io::Errno;
use tokio::io::unix::AsyncFd;

use super::backlog;
use super::signals::is_ready;
use crate::capture::target::Target;
use crate::error::Refusal;
use crate::sys;
use crate::view::printable;

/// The most bytes of a command that are kept.
const LONGEST: usize = 256;

#[derive(clap::Args, Default)]
pub struct ControlArgs {
    /// Take enable, disable, snapshot, stop and ping from `fifo:CTL[,ACK]` or `fd:CTL[,ACK]`
    #[arg(long, value_name = "PIPES", value_parser = pipes)]
    control: Option<(Pipe, Option<Pipe>)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Pipe {
    Named(PathBuf),
    Inherited(RawFd),
}

fn pipes(text: &str) -> Result<(Pipe, Option<Pipe>)> {
    const FORMS: &str = "give fifo:CTL[,ACK] or fd:CTL[,ACK]";
    let (kind, names) = text.split_once(':').context(FORMS)?;
    let (commands, answers) = names.split_once(',').unwrap_or((names, ""));
    let pipe = |name: &str| match &*kind.trim().to_ascii_lowercase() {
        "fifo" if !name.is_empty() => Ok(Pipe::Named(name.into())),
        "fd" => Ok(Pipe::Inherited(
            name.parse().context("a descriptor is a number")?,
        )),
        _ => bail!(FORMS),
    };
    let answers = Some(answers.trim()).filter(|name| !name.is_empty());
    Ok((pipe(commands.trim())?, answers.map(pipe).transpose()?))
}

impl Pipe {
    fn open(&self) -> Result<OwnedFd, Refusal> {
        let (name, opened, fix) = match self {
            // Open for writing too, a FIFO outlives each of its clients.
            Self::Named(path) => (
                path.display().to_string(),
                File::options().read(true).write(true).open(path),
                "make it with `mkfifo`",
            ),
            Self::Inherited(number) => (
                format!("descriptor {number}"),
                sys::inherited(*number),
                "open a FIFO there, or use fifo:, which also works under sudo",
            ),
        };
        let rule = match opened.and_then(|file| Ok((file.metadata()?.file_type(), file))) {
            Ok((kind, file)) if kind.is_fifo() || kind.is_socket() => return Ok(file.into()),
            Ok(_) => format!("{name} is not a pipe or a socket"),
            Err(error) => format!("{name} cannot be opened: {error}"),
        };
        Err(Refusal::new("--control", rule, fix))
    }
}

impl ControlArgs {
    /// Opens the pipes, if any were named.
    pub fn open(&self, target: &Target) -> Result<Option<Arc<Control>>, Refusal> {
        match &self.control {
            Some((commands, answers)) => Ok(Some(Arc::new(Control {
                commands: commands.open()?,
                answers: answers.as_ref().map(Pipe::open).transpose()?,
            }))),
            None if target.starts_disabled => {
                let fix = "add --control, which `stat` and `record` take";
                Err(Refusal::new(
                    "-D -1",
                    "nothing would ever enable the events",
                    fix,
                ))
            }
            None => Ok(None),
        }
    }
}

/// What the other program asks for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Command {
    Enable,
    Disable,
    Snapshot,
    Stop,
    Ping,
    ListEvents,
    /// Anything else, as it came.
    Unknown(String),
}

impl Command {
    /// `None` for an empty line.
    fn parse(line: &str) -> Option<Self> {
        let lower = line.to_ascii_lowercase();
        Some(match lower.split_whitespace().collect::<Vec<_>>()[..] {
            [] => return None,
            ["enable"] => Self::Enable,
            ["disable"] => Self::Disable,
            ["snapshot"] => Self::Snapshot,
            ["stop"] => Self::Stop,
            ["ping"] => Self::Ping,
            ["evlist"] => Self::ListEvents,
            _ => Self::Unknown(line.trim().to_owned()),
        })
    }
}

/// Answers [`Command::ListEvents`] as perf does, with a line on stderr for each.
pub fn list_events<'a>(names: impl Iterator<Item = &'a str>) {
    for name in names {
        backlog::write(&format!("{}\n", printable(name)));
    }
}

/// The open pipes. The other program may share them, so they are never made non-blocking.
pub struct Control {
    commands: OwnedFd,
    answers: Option<OwnedFd>,
}

impl Control {
    /// Gets ready to wait for commands in the present event loop.
    pub fn listen(&self) -> io::Result<Commands> {
        Ok(Commands(sys::watch_readable(self.commands.try_clone()?)?))
    }

    /// Says whether the last command has taken effect, in perf's five bytes.
    pub fn answer(&self, done: bool) {
        // A client that reads no answers, or has gone, needs none.
        if let Some(answers) = self
            .answers
            .as_ref()
            .filter(|pipe| is_ready(pipe, PollFlags::OUT))
        {
            let _ = rustix::io::write(answers, if done { b"ack\n\0" } else { b"nak\n\0" });
        }
    }
}

pub struct Commands(AsyncFd<OwnedFd>);

impl Commands {
    /// The next command, or `None` once all writers have gone. As in perf, one ends at a line
    /// end, at a NUL, or with the bytes that have arrived.
    pub async fn next(&self) -> io::Result<Option<Command>> {
        loop {
            let mut readable = self.0.readable().await?;
            let (mut line, mut byte, mut closed) = (Vec::new(), [0], false);
            while line.len() < LONGEST {
                if !is_ready(&self.0, PollFlags::IN) {
                    readable.clear_ready();
                    break;
                }
                closed = match rustix::io::read(&self.0, &mut byte) {
                    // A socket's client has gone without reading its answers.
                    Err(Errno::CONNRESET) => true,
                    len => len? == 0,
                };
                if closed || matches!(byte, [b'\n' | b'\r' | 0]) {
                    break;
                }
                line.extend(byte);
            }
            // A client that never pauses must not keep the deadline and the signals waiting.
            tokio::task::coop::consume_budget().await;
            let command = Command::parse(&String::from_utf8_lossy(&line));
            if command.is_some() || closed {
                return Ok(command);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Letter case, spaces and line ends change nothing, and what is not known is kept to be named.
    #[test]
    fn text_is_read_as_typed() {
        assert_eq!(Command::parse(" Enable\r"), Some(Command::Enable));
        assert_eq!(Command::parse("\r"), None);
        assert_eq!(
            Command::parse("enable Cycles\r"),
            Some(Command::Unknown("enable Cycles".into()))
        );
        assert_eq!(
            pipes("FD: 3, 4").unwrap(),
            (Pipe::Inherited(3), Some(Pipe::Inherited(4)))
        );
        assert_eq!(
            pipes("fifo:Ctl,").unwrap(),
            (Pipe::Named("Ctl".into()), None)
        );
        assert!(
            ["ctl", "fifo:", "fd:x", "tcp:1"]
                .iter()
                .all(|text| pipes(text).is_err())
        );
    }
}
