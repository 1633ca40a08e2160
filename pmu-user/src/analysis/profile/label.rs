//! What samples are told apart by.

use serde::Serialize;

use crate::machine::Cpu;
use crate::record::{Address, Pid, Tid};

/// Something to group samples by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum SortKey {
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

/// Sort keys in the order of their columns.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SortKeys {
    keys: Vec<SortKey>,
    /// Whether two builds at one path are different libraries.
    pub by_build_id: bool,
}

impl SortKeys {
    /// Adds the keys that `asked` cannot do without: two libraries may have a symbol of one name.
    pub fn new(asked: &[SortKey]) -> Self {
        let implied = asked.iter().flat_map(|key| match key {
            SortKey::Line | SortKey::Address => &[SortKey::Symbol, SortKey::Library][..],
            SortKey::Symbol => &[SortKey::Library],
            _ => &[],
        });
        let mut keys = Vec::new();
        for key in asked.iter().chain(implied) {
            if !keys.contains(key) {
                keys.push(*key);
            }
        }
        Self {
            keys,
            by_build_id: false,
        }
    }

    pub fn has(&self, key: SortKey) -> bool {
        self.keys.contains(&key)
    }

    /// Whether rows stand for code, and so have totals, callers and callees.
    pub fn name_code(&self) -> bool {
        self.has(SortKey::Library)
    }

    pub fn iter(&self) -> impl Iterator<Item = SortKey> {
        self.keys.iter().copied()
    }
}

/// Who ran, and where. Parts that no key asks for are left out.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct TaskLabel {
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
pub struct CodeLabel {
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
    /// In hexadecimal.
    #[serde(skip)]
    pub build_id: Option<Box<str>>,
}

/// What a row is called.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Label {
    #[serde(flatten)]
    pub code: CodeLabel,
    #[serde(flatten)]
    pub task: TaskLabel,
}
