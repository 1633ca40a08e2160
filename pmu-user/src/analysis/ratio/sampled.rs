//! Which ratios a recording's counters allow.

use crate::record::EventInfo;

/// One side of a ratio.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Term {
    /// The sampling event's own count.
    Period,
    /// A position in the header's counters.
    Counter(usize),
    /// 1, if the sample has a value for the counter at this position.
    Presence(usize),
}

/// A quotient of two counts, such as IPC.
#[derive(Clone, Debug, PartialEq)]
pub struct SampledRatio {
    pub title: String,
    pub higher_is_better: bool,
    pub terms: [Term; 2],
    pub scale: f64,
}

/// The events that other counts are commonly set against.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Basis {
    Cycles,
    Instructions,
    Nanoseconds,
}

impl Basis {
    fn of(event: &EventInfo) -> Option<Self> {
        let name = event.name.to_ascii_lowercase();
        name.split(['/', ':', ',']).take(2).find_map(Self::named)
    }

    fn named(word: &str) -> Option<Self> {
        match word {
            "cycles" | "cpu-cycles" | "cpu_cycles" | "ls_not_halted_cyc" => Some(Self::Cycles),
            "cpu_clk_unhalted.thread" | "cpu_clk_unhalted.thread_p" => Some(Self::Cycles),
            "instructions" | "inst_retired" | "ex_ret_instr" => Some(Self::Instructions),
            "inst_retired.any" | "inst_retired.any_p" => Some(Self::Instructions),
            "cpu-clock" | "task-clock" => Some(Self::Nanoseconds),
            _ => None,
        }
    }
}

/// Whether two events count the same code on the same kind of core.
fn comparable(a: &EventInfo, b: &EventInfo) -> bool {
    let levels = |event: &EventInfo| (event.modifiers.exclude_user, event.modifiers.exclude_kernel);
    let hybrid = |event: &EventInfo| event.pmu.starts_with("cpu_") || event.pmu.starts_with("armv");
    levels(a) == levels(b) && (a.pmu == b.pmu || !hybrid(a) || !hybrid(b))
}

/// A ratio for each counter: IPC for instructions, and for the others their count in a thousand
/// instructions, or else in a millisecond or in one sampled event.
pub fn sampled_ratios(sampled: &EventInfo, counters: &[EventInfo]) -> Vec<SampledRatio> {
    let read = counters.iter().enumerate();
    let read = read.map(|(index, counter)| (Term::Counter(index), counter));
    let mut ratios: Vec<SampledRatio> = Vec::new();
    for (term, counter) in read.clone() {
        let find = |basis| {
            let mut terms = read.clone().chain([(Term::Period, sampled)]);
            let found = terms.find(|(_, e)| Basis::of(e) == Some(basis) && comparable(e, counter));
            found.map(|(term, _)| term)
        };
        let (name, basis) = (&counter.name, Basis::of(counter));
        let (title, terms, scale) = match (basis, find(Basis::Instructions), find(Basis::Cycles)) {
            (Some(Basis::Instructions), _, Some(cycles)) => ("IPC".into(), [term, cycles], 1.0),
            (Some(Basis::Cycles), Some(retired), _) => ("IPC".into(), [retired, term], 1.0),
            (None, Some(retired), _) => (format!("{name}/kinstr"), [term, retired], 1e3),
            _ if *name == sampled.name => continue,
            _ if Basis::of(sampled) == Some(Basis::Nanoseconds) => {
                (format!("{name}/ms"), [term, Term::Period], 1e6)
            }
            _ => (
                format!("{name}/{}", sampled.name),
                [term, Term::Period],
                1.0,
            ),
        };
        if ratios.iter().any(|ratio| ratio.terms == terms) {
            continue;
        }
        let taken = ratios.iter().any(|ratio| ratio.title == title);
        ratios.push(SampledRatio {
            higher_is_better: matches!(basis, Some(Basis::Instructions)) || title == "IPC",
            title: if taken {
                format!("{title} of {name}")
            } else {
                title
            },
            terms,
            scale,
        });
    }
    ratios
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::fixture::event;

    fn titles(sampled: &str, counters: &[&str]) -> Vec<String> {
        let counters: Vec<_> = counters.iter().map(|name| event(name)).collect();
        let ratios = sampled_ratios(&event(sampled), &counters);
        ratios.into_iter().map(|ratio| ratio.title).collect()
    }

    /// Each counter is set against the most telling count that the recording has.
    #[test]
    fn each_counter_gets_a_ratio() {
        let usual = titles("cpu/CYCLES,period=9/pp", &["instructions", "cache-misses"]);
        assert_eq!(usual, ["IPC", "cache-misses/kinstr"]);
        assert_eq!(titles("cpu-clock", &["cycles", "instructions"]), ["IPC"]);
        assert_eq!(titles("instructions", &["cycles"]), ["IPC"]);
        assert_eq!(titles("cpu-clock/freq=99/", &["faults"]), ["faults/ms"]);
        assert_eq!(titles("cs", &["cs", "faults"]), ["faults/cs"]);
    }

    /// Instructions in user code over cycles in all code is not called IPC.
    #[test]
    fn counts_of_different_code_are_not_ipc() {
        let mut user = event("instructions:u");
        user.modifiers.exclude_kernel = true;
        assert_eq!(
            sampled_ratios(&event("cycles"), &[user])[0].title,
            "instructions:u/cycles"
        );
    }
}
