//! What `pmu plan` does not show of an event, and seeded fuzzing of the grammar and the tables.

use pmu_tests::Sysfs;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::*;
use crate::machine::Machine;

fn groups(sysfs: &Sysfs, list: &str) -> Vec<Group> {
    let machine = Machine::read(sysfs.path()).expect("a machine");
    let catalog = Catalog::new(&machine, Some(sysfs.path()));
    catalog.parse(&[list]).expect(list)
}

fn events(sysfs: &Sysfs, list: &str) -> Vec<Event> {
    groups(sysfs, list)
        .into_iter()
        .flat_map(|group| group.events)
        .collect()
}

/// Naming a level excludes the others, and a group's letters add to its members'.
#[test]
fn modifiers_follow_perf() {
    let list = "cycles,cpu-cycles:k,cycles::u,cpu/event=1/ukpp,{cycles:k,r1}:uD";
    let summary = |event: &Event| {
        let letters = event.modifiers;
        (
            letters.exclude_user,
            letters.exclude_kernel,
            letters.precise,
            letters.pinned,
        )
    };
    let found: Vec<_> = events(&Sysfs::skylake_sp(4), list)
        .iter()
        .map(summary)
        .collect();
    let expected = [
        (false, false, 0, false),
        (true, false, 0, false),
        (false, true, 0, false),
        (false, false, 2, false),
        (false, false, 0, true),
        (false, true, 0, false),
    ];
    assert_eq!(found, expected);
}

/// Braces, `:W` and `:S` reach the group.
#[test]
fn groups_keep_their_kind() {
    let groups = groups(&Sysfs::skylake_sp(4), "cs,{cs,r1},all{cs,r1}:W,{cs,r1}:S");
    let kinds: Vec<_> = groups
        .iter()
        .map(|group| (group.grouping, group.leader_samples))
        .collect();
    use Grouping::{Loose, Strict, Weak};
    assert_eq!(
        kinds,
        [
            (Loose, false),
            (Strict, false),
            (Weak, false),
            (Strict, true)
        ]
    );
}

/// Names, rates and units come from the terms and from the files beside an alias.
#[test]
fn names_rates_and_units() {
    let sysfs = Sysfs::skylake_sp(4);
    sysfs.write_pmu("power/events/energy-pkg.per-pkg", 1);
    sysfs.write_pmu("power/events/energy-pkg.snapshot", 1);
    let list = "cs/name='a,b',period=0x10/,task-clock/freq=99/,imc/cas_count_read/,energy-pkg";
    let [named, clock, first_box, second_box, energy] = &events(&sysfs, list)[..] else {
        panic!("five events");
    };
    assert_eq!((&*named.name, named.rate), ("a,b", Some(Rate::Period(16))));
    assert_eq!(
        (&*clock.unit.name, clock.unit.scale, clock.rate),
        ("msec", 1e-6, Some(Rate::Frequency(99)))
    );
    assert_eq!(
        (&*first_box.unit.name, first_box.unit.scale),
        ("MiB", 64.0 / 1_048_576.0)
    );
    assert_eq!(
        (first_box.entry, second_box.entry, energy.entry),
        (ListIndex(2), ListIndex(2), ListIndex(3))
    );
    assert!(energy.unit.per_package && energy.unit.snapshot);
}

/// Without a core PMU a generic event still parses, and can be told from a real one.
#[test]
fn a_missing_core_pmu_has_a_stand_in() {
    let events = events(&Sysfs::bare("GenuineIntel-6-55-4", 2, 1, 1), "cycles,cs");
    assert!(events[0].pmu.is_missing() && !events[1].pmu.is_missing());
}

const MAPFILE: &str =
    "GenuineIntel-6-97,V1,/core.json,core\nGenuineIntel-6-97,V1,/bits.json,offcore";

/// A table's counters depend on SMT, and its placement flags reach the event.
#[test]
fn tables_give_constraints() {
    let sysfs = Sysfs::alder_lake(4);
    sysfs.write("mapfile.csv", MAPFILE);
    let row = r#"[{"EventName": "A", "EventCode": "1", "Counter": "0,2", "CounterHTOff": "0,2,4",
        "TakenAlone": "1", "PEBS": "2"}]"#;
    sysfs.write("core.json", row);
    for (smt, counters) in [(1, Some(0b101)), (0, Some(0b10101))] {
        sysfs.write("devices/system/cpu/smt/active", smt);
        let expected = TableConstraint {
            counters,
            taken_alone: true,
            needs_pebs: true,
        };
        assert_eq!(events(&sysfs, "a")[0].constraint, expected);
    }
}

fn runner(cases: u32) -> TestRunner {
    TestRunner::new(Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })
}

fn one_of(words: &'static str) -> impl Strategy<Value = String> {
    select(words.split(' ').collect::<Vec<_>>()).prop_map(str::to_owned)
}

/// A valid list with pieces of the grammar, or any character, put in at random places gives
/// whole groups or a refusal with a fix, and never a panic.
#[test]
fn fuzzed_lists() {
    let sysfs = Sysfs::alder_lake(4);
    let machine = Machine::read(sysfs.path()).expect("a machine");
    let catalog = Catalog::new(&machine, Some(sysfs.path()));
    let valid = one_of(
        "cycles {cs,cycles:u}:S cpu_core/event=1,name='x'/k LLC-load-misses,r1 imc/event=1/ {cs,mem-loads/ldlat=4/}:W",
    );
    let piece = one_of(
        "{ } , / : = ' * [ - :p ,cs ,cycles ,inv u 0x 18446744073709551615 cpu_atom/ data_read ocr. é",
    );
    let piece = prop_oneof![9 => piece, 1 => any::<char>().prop_map(String::from)];
    let edits = prop::collection::vec((any::<prop::sample::Index>(), piece), 0..4);
    let outcome = runner(3000).run(&(valid, edits), |(mut list, edits)| {
        for (place, piece) in edits {
            list.insert_str(
                list.floor_char_boundary(place.index(list.len() + 1)),
                &piece,
            );
        }
        match catalog.parse(&[&list]) {
            Ok(groups) => prop_assert!(
                !groups.is_empty() && groups.iter().all(|group| !group.events.is_empty())
            ),
            Err(error) => prop_assert!(error.to_string().contains("fix: "), "{error}"),
        }
        Ok(())
    });
    outcome.expect("no failing list");
}

/// A table with odd values, or cut short, gives an event or a refusal; and `list` says which.
#[test]
fn fuzzed_tables() {
    let sysfs = Sysfs::alder_lake(4);
    let machine = Machine::read(sysfs.path()).expect("a machine");
    let key = one_of(
        "EventCode UMask UMaskExt ExtSel MSRIndex MSRValue Counter CounterType CounterMask Unit PortMask FILTER_VALUE Filter",
    );
    let value = || {
        one_of(
            "0 1 0x2a 0x1a6,0x1a7 0x1a7 0x3f6 0xffffffffffffffff 99 -1 , é FIXED FREERUN IIO iMC Fixed",
        )
    };
    let row = prop::collection::btree_map(key, value(), 0..5);
    let pattern =
        one_of("GenuineIntel-6-97 GenuineIntel-6-9[0-9] GenuineIntel-6-(97 GenuineIntel-6-.* \"");
    let outcome = runner(400).run(&(row, value(), pattern, 0..600usize), |(mut row, bits, pattern, length)| {
        row.insert("EventName".into(), "OCR.A.B".into());
        let table = serde_json::json!({"Events": [row]}).to_string();
        sysfs.write("core.json", &table[..table.floor_char_boundary(length)]);
        sysfs.write("bits.json", serde_json::json!([{"MATRIX_REQUEST": "null", "MATRIX_RESPONSE": "C", "MATRIX_VALUE": bits}]));
        sysfs.write("mapfile.csv", MAPFILE.replace("GenuineIntel-6-97", &pattern));
        let catalog = Catalog::new(&machine, Some(sysfs.path()));
        let listed = catalog.list().into_iter().find(|event| event.name == "OCR.A.B");
        let usable = listed.is_some_and(|event| event.available && event.refused.is_none());
        prop_assert!(usable || catalog.parse(&["ocr.a.b"]).is_err());
        prop_assert!(usable || catalog.parse(&["ocr.a.c"]).is_err() || row.contains_key("MSRValue"));
        Ok(())
    });
    outcome.expect("no failing table");
}
