//! `pmu list`.

use pmu_tests::Run;
use serde_json::json;

use super::{text, with_small_table};

/// A pattern is words of the name or description, a glob of names, or a kind of event.
#[test]
fn patterns_select_events() {
    let setup = with_small_table();
    let names = |pattern| {
        setup
            .listed(pattern)
            .iter()
            .map(|event| text(event, "name").to_owned())
            .collect::<Vec<_>>()
    };
    assert_eq!(names("GADGET widgets"), ["WIDGETS.STALLED"]);
    assert_eq!(names("ocr.*"), ["OCR.READ.NEAR", "OCR.WRITE.FAR"]);
    assert_eq!(names("cas_count_r*"), ["uncore_imc/cas_count_read/"]);
    assert_eq!(names("sw").len(), 15);
}

/// An entry tells how the event is encoded, and its description stays text in a terminal.
#[test]
fn entries_describe_the_event() {
    let setup = with_small_table();
    let entry = json!({"name": "WIDGETS.STALLED", "source": "vendor", "pmu": "cpu", "available": true,
        "description": "Cycles without a \x1b[2J gadget", "encoding": "event=0xa3,umask=0x4,cmask=0x4",
        "deprecated": false});
    assert_eq!(setup.listed("widgets"), [entry]);
    let shown = setup.pmu("list widgets").succeeds().stdout;
    assert!(
        shown.contains("WIDGETS.STALLED") && shown.contains("a \\u{1b}[2J gadget"),
        "{shown}"
    );
}

/// Every name that is listed can be given to `-e`.
#[test]
fn listed_names_parse() {
    let setup = with_small_table();
    let listed = setup.listed("");
    let names: Vec<_> = listed.iter().map(|event| text(event, "name")).collect();
    assert!(setup.encoded(&names.join(",")).len() >= names.len());
}
