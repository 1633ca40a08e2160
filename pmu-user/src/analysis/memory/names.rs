//! What rows are called.

use serde::Serialize;

use crate::record::{Address, Pid};
use crate::symbols::{DataSymbol, FrameId, LibraryId, Name, Resolver};

/// A function or a variable, as ids.
pub type SymbolKey = (Option<Name>, Option<LibraryId>);

pub fn function(resolver: &Resolver, frame: Option<FrameId>) -> SymbolKey {
    let frame = frame.map(|frame| resolver.frame(resolver.holder(frame)));
    frame.map_or((None, None), |frame| (frame.function(), frame.library))
}

pub fn variable(data: Option<DataSymbol>) -> SymbolKey {
    data.map_or((None, None), |data| (data.symbol, Some(data.library)))
}

/// A function or a variable, and the file or mapping that holds it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct SymbolLabel {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub symbol: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dso: Option<String>,
}

impl SymbolLabel {
    pub fn new(resolver: &Resolver, (symbol, library): SymbolKey) -> Self {
        let library = library.map(|library| resolver.library(library));
        Self {
            symbol: symbol.map(|symbol| resolver.text(symbol).to_owned()),
            dso: library.map(|library| library.name.clone()),
        }
    }
}

/// A virtual address with the process that it belongs to. The kernel's addresses have none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct ProcessAddress {
    pub addr: Address,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pid: Option<Pid>,
}

impl ProcessAddress {
    /// The start of the block of `size` bytes that holds `addr`.
    pub fn block(pid: Option<Pid>, addr: Address, size: u64) -> Self {
        Self {
            addr: Address(addr.0 - addr.0 % size),
            pid: pid.filter(|_| !addr.is_kernel()),
        }
    }
}
