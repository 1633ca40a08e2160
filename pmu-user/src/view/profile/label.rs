//! What rows are told apart by, and what they are called.

use serde::Serialize;

use crate::machine::Cpu;
use crate::record::{Address, Pid, Tid};
use crate::symbols::file_name;
use crate::view::UNKNOWN;

/// Something to group samples by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Key {
    #[value(aliases = ["sym", "function"])]
    Symbol,
    #[value(alias = "srcline")]
    Line,
    #[value(aliases = ["addr", "ip"])]
    Address,
    #[value(alias = "dso")]
    Library,
    #[value(alias = "tid")]
    Thread,
    #[value(aliases = ["pid", "tgid"])]
    Process,
    #[value(alias = "comm")]
    Command,
    Cpu,
}

/// Keys in the order of their columns.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Keys(Vec<Key>);

impl Keys {
    /// Adds the keys that `asked` cannot do without: two libraries may have a symbol of one name.
    pub fn new(asked: &[Key]) -> Self {
        let implied = asked.iter().flat_map(|key| match key {
            Key::Line | Key::Address => &[Key::Symbol, Key::Library][..],
            Key::Symbol => &[Key::Library],
            _ => &[],
        });
        let mut keys = Vec::new();
        for key in asked.iter().chain(implied) {
            if !keys.contains(key) {
                keys.push(*key);
            }
        }
        Self(keys)
    }

    pub fn has(&self, key: Key) -> bool {
        self.0.contains(&key)
    }

    /// Whether rows stand for code, and so have totals, callers and callees.
    pub fn name_code(&self) -> bool {
        self.has(Key::Library)
    }

    pub fn titles(&self) -> impl Iterator<Item = &'static str> {
        self.0.iter().map(|key| match key {
            Key::Symbol => "Symbol",
            Key::Line => "Line",
            Key::Address => "Address",
            Key::Library => "Library",
            Key::Thread => "Thread",
            Key::Process => "Process",
            Key::Command => "Command",
            Key::Cpu => "CPU",
        })
    }
}

/// Who ran, and where. Parts that no key asks for are left out.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Origin {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pid: Option<Pid>,
    /// The name of the process's main thread.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub process: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tid: Option<Tid>,
    /// The thread's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub comm: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu: Option<Cpu>,
}

/// What ran. Parts that no key asks for are left out.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Code {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub symbol: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dso: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<Address>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub inlined: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub kernel: bool,
}

impl Code {
    pub fn symbol(&self) -> &str {
        self.symbol.as_deref().unwrap_or(UNKNOWN)
    }

    /// The library without its folder.
    pub fn library(&self) -> &str {
        self.dso.as_deref().map_or(UNKNOWN, file_name)
    }
}

/// What a row is called.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Label {
    #[serde(flatten)]
    pub code: Code,
    #[serde(flatten)]
    pub origin: Origin,
}

impl Label {
    /// The text of each key's column.
    pub fn cells(&self, keys: &Keys) -> impl Iterator<Item = String> {
        let Self { code, origin } = self;
        let named = |id: u32, name: &Option<String>| match name {
            Some(name) => format!("{id}:{name}"),
            None => id.to_string(),
        };
        let cell = move |key: &Key| match key {
            Key::Symbol if code.inlined => Some(format!("{} (inlined)", code.symbol())),
            Key::Symbol => Some(code.symbol().into()),
            Key::Line => Some(format!("{}:{}", file_name(code.file.as_ref()?), code.line?)),
            Key::Address => Some(code.address?.to_string()),
            Key::Library => Some(code.library().into()),
            Key::Thread => Some(named(origin.tid?.0, &origin.comm)),
            Key::Process => Some(named(origin.pid?.0, &origin.process)),
            Key::Command => Some(origin.comm.as_deref()?.into()),
            Key::Cpu => Some(origin.cpu?.to_string()),
        };
        keys.0
            .iter()
            .map(move |key| cell(key).unwrap_or_else(|| UNKNOWN.into()))
    }

    /// Whether any column holds `text`, whatever the case of its letters.
    pub fn matches(&self, keys: &Keys, text: &str) -> bool {
        let text = text.trim().to_lowercase();
        text.is_empty()
            || self
                .cells(keys)
                .any(|cell| cell.to_lowercase().contains(&text))
    }
}
