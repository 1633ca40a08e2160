//! Placement held against an exhaustive search, and against what the kernel is known to do.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn pmu() -> Counters {
    Counters::first_general(6) | Counters::fixed(0b11)
}

fn on(mask: u32) -> Demand {
    Demand::any_of(Counters::general(mask))
}

fn offcore(value: u64, register: u8, alternatives: u8) -> Demand {
    let claim = Claim {
        value,
        register,
        alternatives,
    };
    Demand {
        claim: Some(claim),
        ..on(u32::MAX)
    }
}

fn turns(pinned: &Schedule, groups: &[Vec<Demand>]) -> Vec<usize> {
    let flexible = |demands| FlexibleGroup {
        demands,
        exclusive: false,
        turns: 0,
    };
    let mut groups: Vec<_> = groups.iter().map(Vec::as_slice).map(flexible).collect();
    rotate(pinned, &mut groups);
    groups.iter().map(|group| group.turns).collect()
}

/// The counters that `demand` occupies when it is given `counter`.
fn occupied(demand: &Demand, counter: Counter) -> Vec<Counter> {
    match counter {
        Counter::General(index) if demand.paired => vec![counter, Counter::General(index + 1)],
        _ => vec![counter],
    }
}

/// Whether any assignment at all exists, by trying every one.
fn exists(demands: &[Demand], used: &[Counter], registers: [Option<u64>; 2]) -> bool {
    let Some((demand, rest)) = demands.split_first() else {
        return true;
    };
    let states: Vec<_> = match demand.claim {
        None => vec![registers],
        Some(claim) => (0..2)
            .filter(|&at| at == claim.register || claim.alternatives >> at & 1 == 1)
            .map(usize::from)
            .filter(|&at| [None, Some(claim.value)].contains(&registers[at]))
            .map(|at| {
                let mut next = registers;
                next[at] = Some(claim.value);
                next
            })
            .collect(),
    };
    demand.counters.iter().any(|counter| {
        let wanted = occupied(demand, counter);
        let free = |one: &Counter| !used.contains(one) && pmu().iter().any(|has| has == *one);
        let used = [used, &wanted].concat();
        wanted.iter().all(free) && states.iter().any(|&state| exists(rest, &used, state))
    })
}

fn any_demand() -> impl Strategy<Value = Demand> {
    let masked = (0..256u32, 0..4u16).prop_map(|(general, fixed)| {
        Demand::any_of(Counters::general(general) | Counters::fixed(fixed))
    });
    let claiming = (1..4u64, 0..2u8, any::<bool>())
        .prop_map(|(value, register, both)| offcore(value, register, if both { 3 } else { 0 }));
    let pair = Demand {
        paired: true,
        ..on(0b10101)
    };
    prop_oneof![4 => masked, 2 => claiming, 1 => Just(pair)]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1500,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    /// A fit that is claimed exists, and its assignment gives each event counters of its own.
    #[test]
    fn claimed_fits_exist(demands in prop::collection::vec(any_demand(), 1..9), split in 0..8usize) {
        let (first, second) = demands.split_at(split.min(demands.len()));
        if let Ok(schedule) = Schedule::new(pmu()).with(first).and_then(|schedule| schedule.with(second)) {
            prop_assert!(exists(&demands, &[], [None; 2]));
            prop_assert_eq!(schedule.assignment().count(), demands.len());
            let mut free: Vec<_> = pmu().iter().collect();
            for (demand, counter) in demands.iter().zip(schedule.assignment()) {
                prop_assert!(demand.counters.iter().any(|allowed| Some(allowed) == counter));
                for one in occupied(demand, counter.unwrap()) {
                    prop_assert!(free.contains(&one));
                    free.retain(|&other| other != one);
                }
            }
        }
    }

    /// Where each mask lies within the next, as on most CPUs, the greedy search misses no fit.
    #[test]
    fn nested_masks_fit_whenever_they_can(widths in prop::collection::vec(1..7u32, 1..8)) {
        let nested = |&width| Demand::any_of(Counters::first_general(width));
        let demands: Vec<_> = widths.iter().map(nested).collect();
        let fits = Schedule::new(pmu()).validate(&demands).is_ok();
        prop_assert_eq!(fits, exists(&demands, &[], [None; 2]));
    }

    /// A group gets a turn exactly when it fits beside the pinned events.
    #[test]
    fn only_groups_that_cannot_fit_starve(
        sizes in prop::collection::vec(1..7usize, 1..7),
        held in 0..4usize,
    ) {
        let pinned = Schedule::new(pmu()).with(&vec![on(63); held]).unwrap();
        let groups: Vec<_> = sizes.iter().map(|&size| vec![on(63); size]).collect();
        for (size, turns) in sizes.iter().zip(turns(&pinned, &groups)) {
            prop_assert_eq!(turns > 0, size + held <= 6);
        }
    }
}

/// Overlapping masks that a matching could place are refused, as the kernel refuses them.
#[test]
fn the_search_is_greedy() {
    let demands = [on(0b1001), on(0b0111), on(0b0111), on(0b0111)];
    assert!(exists(&demands, &[], [None; 2]));
    let conflict = Conflict::Counters(Counters::general(0b0111));
    assert_eq!(Schedule::new(pmu()).validate(&demands), Err(conflict));
}

/// Equal offcore values share a register, a second takes the other, and a third has none.
#[test]
fn two_offcore_values_at_a_time() {
    let group = [1, 1, 2, 3].map(|value| offcore(value, 0, 0b10));
    let conflict = Conflict::Registers { member: 3 };
    assert_eq!(Schedule::new(pmu()).validate(&group), Err(conflict));
}

/// A free register is taken before a shared one is looked for, so one value can hold both.
#[test]
fn one_value_under_two_codes_holds_both_registers() {
    let group = [
        offcore(1, 0, 0b11),
        offcore(1, 1, 0b11),
        offcore(2, 0, 0b11),
    ];
    let conflict = Conflict::Registers { member: 2 };
    assert_eq!(Schedule::new(pmu()).validate(&group), Err(conflict));
}

/// The SMT erratum halves the counters when a group runs, though not when it is opened.
#[test]
fn the_smt_erratum_starves_a_valid_group() {
    let affected = Demand {
        halves: true,
        ..on(15)
    };
    let (schedule, group) = (
        Schedule::new(Counters::general(15)),
        [affected, on(15), on(15)],
    );
    assert_eq!(schedule.validate(&group), Ok(()));
    assert!(schedule.with(&group).is_err());
    assert!(schedule.with(&group[..2]).is_ok());
}

/// A group that does not fit shuts out those behind it, even ones that would fit.
#[test]
fn a_starved_group_costs_the_others_turns() {
    let schedule = Schedule::new(Counters::general(15))
        .with(&[on(15)])
        .unwrap();
    let groups = [vec![on(15); 4], vec![on(15)], vec![on(15)]];
    assert_eq!(turns(&schedule, &groups), [0, 1, 2]);
    assert_eq!(turns(&schedule, &vec![vec![on(15)]; 5]), [3; 5]);
}
