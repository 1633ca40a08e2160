//! Where the running kernel and its modules lie in memory.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};

/// The kernel's own code.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KernelText {
    /// The symbol at `start`: `_text`, or `_stext` where the kernel lists no other.
    pub symbol: String,
    pub start: u64,
    pub len: u64,
}

/// A loaded module.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Module {
    pub name: String,
    pub start: u64,
    pub len: u64,
}

/// One line of `/proc/kallsyms`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KernelSymbol<'a> {
    pub address: u64,
    pub name: &'a str,
    /// The module, or a stand-in such as `bpf`; `None` for the kernel itself.
    pub owner: Option<&'a str>,
}

impl<'a> KernelSymbol<'a> {
    /// Reads a line. An absolute symbol is a number and no address, and gives `None`.
    pub fn parse(line: &'a str) -> Option<Self> {
        let mut words = line.split_ascii_whitespace();
        let address = u64::from_str_radix(words.next()?, 16).ok()?;
        words.next().filter(|kind| !matches!(*kind, "a" | "A"))?;
        Some(Self {
            address,
            name: words.next()?,
            owner: words.next().map(|owner| owner.trim_matches(['[', ']'])),
        })
    }
}

/// The kernel's code, from the first lines of kallsyms. `None` if its address is hidden from us.
pub fn text() -> Option<KernelText> {
    let mut found = None;
    for line in BufReader::new(File::open("/proc/kallsyms").ok()?).lines() {
        let line = line.ok()?;
        let Some(symbol) = KernelSymbol::parse(&line) else {
            continue;
        };
        match (symbol.name, &found) {
            ("_text" | "_stext", _) if symbol.address == 0 => return None,
            ("_text", _) | ("_stext", None) => {
                found = Some((symbol.name.to_owned(), symbol.address))
            }
            (_, Some((_, start))) if symbol.address > *start => break,
            _ => {}
        }
    }
    let (symbol, start) = found?;
    let len = code_size().unwrap_or_else(|| {
        let above = modules()
            .into_iter()
            .map(|module| module.start)
            .filter(|&other| other > start);
        above.min().unwrap_or(u64::MAX) - start
    });
    Some(KernelText { symbol, start, len })
}

/// The size of the kernel's code. Only root sees it.
fn code_size() -> Option<u64> {
    let memory = fs::read_to_string("/proc/iomem").ok()?;
    let range = memory
        .lines()
        .find_map(|line| line.strip_suffix(" : Kernel code"))?;
    let (first, last) = range.trim().split_once('-')?;
    let number = |text| u64::from_str_radix(text, 16).ok();
    let span = number(last)?.checked_sub(number(first)?)?;
    (span > 0).then(|| span + 1)
}

/// The loaded modules whose addresses we may see, lowest first.
pub fn modules() -> Vec<Module> {
    parse_modules(&fs::read_to_string("/proc/modules").unwrap_or_default())
}

fn parse_modules(text: &str) -> Vec<Module> {
    let parse = |line: &str| {
        let mut words = line.split_ascii_whitespace();
        Some(Module {
            name: words.next()?.to_owned(),
            len: words.next()?.parse().ok()?,
            start: u64::from_str_radix(words.nth(3)?.strip_prefix("0x")?, 16).ok()?,
        })
    };
    let mut modules: Vec<_> = text
        .lines()
        .filter_map(parse)
        .filter(|module| module.start != 0)
        .collect();
    modules.sort_by_key(|module| module.start);
    // The size includes data, which since Linux 6.4 lies elsewhere.
    let mut next = u64::MAX;
    for module in modules.iter_mut().rev() {
        module.len = module.len.min(next - module.start);
        next = module.start;
    }
    modules
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Modules come sorted, never overlap, and are left out when their address is hidden.
    #[test]
    fn modules_do_not_overlap() {
        let modules = parse_modules(
            "b 4096 0 - Live 0xffffffffc0002000 (OE)\n\
             a 65536 1 b, Live 0xffffffffc0000000\n\
             hidden 4096 0 - Live 0x0000000000000000\n",
        );
        let sizes: Vec<_> = modules
            .iter()
            .map(|module| (&*module.name, module.len))
            .collect();
        assert_eq!(sizes, [("a", 0x2000), ("b", 4096)]);
    }
}
