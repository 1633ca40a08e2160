//! A binary's rules as the array that BPF searches.

use gimli::UnwindContext;
use pmu_common::unwind::{Row, Rule, RuleKind};
use rustc_hash::FxHashMap;

use super::table::{ALIGNMENT, UnwindTable};

/// The rows of a binary, and the distinct rules that follow them.
pub struct CompactTable {
    /// The binary's address at which the first row starts.
    pub base: u64,
    pub rows: Vec<Row>,
    pub rules: Vec<Rule>,
}

impl CompactTable {
    /// `None` if the code spans more than a row can say.
    pub fn of(table: &UnwindTable) -> Option<Self> {
        let (first, last) = (table.functions.first(), table.functions.last());
        // The first row covers whatever lies before the first function.
        let base = first.map_or(0, |function| function.addresses.start.saturating_sub(1));
        let end = last.map_or(base, |function| function.addresses.end);
        u32::try_from(end - base).ok()?;

        let (mut rows, mut rules) = (Vec::<Row>::new(), Vec::new());
        let mut positions = FxHashMap::default();
        let mut add = |start: u64, rule: Rule| {
            let start = (start.clamp(base, end) - base) as u32;
            let rule = *positions.entry(rule).or_insert_with(|| {
                rules.push(rule);
                rules.len() as u32 - 1
            });
            rows.pop_if(|last| last.start >= start);
            if rows.last().is_none_or(|last| last.rule != rule) {
                rows.push(Row { start, rule });
            }
        };
        let frame_pointer = Rule::of(RuleKind::FramePointer);
        add(base, frame_pointer);
        let (mut context, mut covered) = (UnwindContext::new(), base);
        for function in &table.functions {
            if function.addresses.start - covered >= ALIGNMENT {
                add(covered, frame_pointer);
            }
            table.rules(function, &mut context, |start, rule| {
                if function.addresses.contains(&start) {
                    add(start, rule);
                }
            });
            covered = function.addresses.end;
        }
        add(covered, frame_pointer);
        let first_rule = u32::try_from(rows.len()).ok()?;
        rows.iter_mut().for_each(|row| row.rule += first_rule);
        Some(Self { base, rows, rules })
    }

    /// The size of the array.
    pub fn bytes(&self) -> usize {
        size_of_val(&*self.rows) + size_of_val(&*self.rules)
    }
}

#[cfg(test)]
mod tests {
    use std::fs::File;

    use object::ReadCache;

    use super::*;
    use crate::symbols::elf::Elf;

    /// For every byte of a seeded choice of this program's functions, both forms give one rule.
    #[test]
    fn the_compact_table_has_the_same_rules() {
        let file = File::open("/proc/self/exe").unwrap();
        let data = ReadCache::new(&file);
        let table = UnwindTable::load(&Elf::parse(&data).unwrap(), None).unwrap();
        let compact = CompactTable::of(&table).unwrap();
        assert!(table.functions.len() > 1000);
        for function in table.functions.iter().step_by(table.functions.len() / 100) {
            for address in function.addresses.clone().take(200) {
                let after = |row: &Row| compact.base + u64::from(row.start) <= address;
                let row = compact.rows[compact.rows.partition_point(after) - 1];
                let rule = compact.rules[row.rule as usize - compact.rows.len()];
                assert_eq!(rule, table.rule(address), "at {address:#x}");
            }
        }
    }
}
