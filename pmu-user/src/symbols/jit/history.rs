//! What each address is called as time passes: a compiler puts new code where old code was.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use crate::record::Time;
use crate::symbols::ranges::Ranges;
use crate::symbols::table::Symbol;

/// A piece of code that a compiler has named.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JitSymbol {
    pub addresses: Range<u64>,
    pub name: Arc<str>,
    /// It was named at some moment from the first of these to the second.
    pub named: [Time; 2],
}

impl JitSymbol {
    /// For [`named`](Self::named), where nothing is known.
    pub const ANY_TIME: [Time; 2] = [Time(0), Time(u64::MAX)];
}

#[derive(Clone)]
struct Entry {
    name: Arc<str>,
    start: u64,
    /// Until then, the code may still be what was there before.
    certain_from: Time,
}

/// Either of two names may be the right one.
#[derive(Debug, PartialEq, Eq)]
pub struct Ambiguous;

#[derive(Default)]
pub struct JitSymbolHistory {
    current: Ranges<Entry>,
    coming: VecDeque<JitSymbol>,
}

impl JitSymbolHistory {
    /// Adds a symbol that was named after all earlier ones.
    pub fn push(&mut self, symbol: JitSymbol) {
        // Some runtimes name their code late, even at exit, so an address's first name counts at once.
        let (Range { mut start, end }, mut holes) = (symbol.addresses.clone(), Vec::new());
        for (taken, _) in self.current.within(start..end) {
            holes.push(start..taken.start);
            start = taken.end;
        }
        if !holes.is_empty() {
            self.coming.push_back(symbol.clone());
        }
        for hole in holes.into_iter().chain(std::iter::once(start..end)) {
            self.current.insert(hole, entry(&symbol, Time(0)));
        }
    }

    /// `now` must not go back from call to call.
    pub fn find(&mut self, address: u64, now: Time) -> Result<Option<Symbol<'_>>, Ambiguous> {
        while let Some(symbol) = self.coming.pop_front_if(|symbol| symbol.named[0] <= now) {
            let replaced: Vec<_> = (self.current.within(symbol.addresses.clone()))
                .map(|(piece, old)| match old.name == symbol.name {
                    true => (piece, old.certain_from),
                    false => (piece, symbol.named[1]),
                })
                .collect();
            self.current
                .insert(symbol.addresses.clone(), entry(&symbol, Time(0)));
            for (piece, certain_from) in replaced.into_iter().filter(|&(_, time)| time > now) {
                self.current.insert(piece, entry(&symbol, certain_from));
            }
        }
        match self.current.get(address) {
            Some(entry) if now < entry.certain_from => Err(Ambiguous),
            entry => Ok(entry.map(|entry| Symbol {
                name: &entry.name,
                start: entry.start,
            })),
        }
    }
}

fn entry(symbol: &JitSymbol, certain_from: Time) -> Entry {
    Entry {
        name: Arc::clone(&symbol.name),
        start: symbol.addresses.start,
        certain_from,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Replaced code has its old name before the change, its new one after it, and none in between.
    #[test]
    fn a_name_is_that_of_its_time() {
        let mut history = JitSymbolHistory::default();
        for (addresses, name, named) in [(0..20, "old", [10, 20]), (10..30, "new", [50, 60])] {
            let (name, named) = (name.into(), named.map(Time));
            history.push(JitSymbol {
                addresses,
                name,
                named,
            });
        }
        let mut names_at = |now| {
            [5, 15, 25, 35].map(|address| match history.find(address, Time(now)) {
                Ok(symbol) => symbol.map_or("-", |symbol| symbol.name).to_owned(),
                Err(Ambiguous) => "?".to_owned(),
            })
        };
        assert_eq!(names_at(0), ["old", "old", "new", "-"]);
        assert_eq!(names_at(49), ["old", "old", "new", "-"]);
        assert_eq!(names_at(55), ["old", "?", "new", "-"]);
        assert_eq!(names_at(60), ["old", "new", "new", "-"]);
    }
}
