//! `diff` on fresh runs of two builds with a known difference.

use std::fs;

use pmu_tests::{Run, is_near, perf, pmu, require_root, scratch, tool};
use serde_json::{Value, json};

use super::page::drive;

/// Three functions take 4,000 page faults each, and `scan` takes `MORE` besides.
const PROGRAM: &str = "#include <sys/prctl.h>
_Alignas(4096) volatile char pages[13000][4096];
void parse(void) { for (int i = 0; i < 4000; i++) pages[i][0] = 1; }
void scan(void) { for (int i = 8000; i < 12000 + MORE; i++) pages[i][0] = 1; }
void print(void) { for (int i = 4000; i < 8000; i++) pages[i][0] = 1; }
int main(void) { prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0); parse(), scan(), print(); }";

/// Says which frames are red, and how much `scan` grew.
const DRIVER: &str = r#"{
  const frames = [...document.querySelectorAll(".frame")];
  const isRed = (frame) => {
    const [red, , blue] = getComputedStyle(frame).backgroundColor.match(/[\d.]+/g).map(Number);
    return red > blue;
  };
  frames.find((frame) => frame.textContent === "scan").dispatchEvent(new MouseEvent("mousemove", { bubbles: true }));
  const tip = document.querySelector("div#tip").lastChild.textContent;
  document.body.textContent = JSON.stringify({ red: frames.filter(isRed).map((frame) => frame.textContent), tip });
}"#;

fn significant(diff: &Value) -> Vec<&Value> {
    let rows = diff["events"][0]["rows"].as_array().unwrap().iter();
    rows.filter(|row| row["significant"] == true).collect()
}

/// The function that does a quarter more is the only one named, in a build with another name and
/// other addresses that was sampled at another rate. It closes the gate, and is red on the page.
#[test]
fn a_quarter_more_work_is_found() {
    require_root!();
    let dir = scratch();
    let run = |words: &str, status| pmu(words).current_dir(&dir).exits(status);
    fs::write(dir.path().join("app.c"), PROGRAM).unwrap();
    for flags in ["-DMORE=0 -o one", "-DMORE=1000 -falign-functions=64 -o two"] {
        tool("cc", "app.c")
            .words(flags)
            .current_dir(&dir)
            .succeeds();
    }
    fs::create_dir(dir.path().join("new")).unwrap();
    for words in [
        "a -c 4 ./one",
        "b -c 4 ./one",
        "new/a -c 5 ./two",
        "new/b -c 5 ./two",
    ] {
        run(&format!("record -g -e page-faults -o {words}"), 0);
    }

    for (sides, is_noise_known) in [("a new/a", false), ("a,b new", true)] {
        let ran = run(&format!("diff {sides} --json --fail-above 20"), 3);
        let diff = ran.json();
        let [scan] = significant(&diff)[..] else {
            panic!("{ran}");
        };
        assert!(
            is_near(scan["change_percent"].as_f64().unwrap(), 25.0, 0.02),
            "{scan}"
        );
        assert!(
            is_near(scan["new"]["period"].as_f64().unwrap(), 5000.0, 0.01),
            "{scan}"
        );
        assert!(
            ran.stderr
                .contains("regression: scan (two) in page-faults: +2"),
            "{ran}"
        );
        assert_eq!(ran.stdout.contains("run-to-run noise"), !is_noise_known);
    }
    let text = run("diff a new/a --fail-above 30%", 0).stdout;
    assert!(text.contains("scan") && !text.contains("parse"), "{text}");
    assert!(run("diff a new/a --all", 0).stdout.contains("parse"));
    run("diff new a,b --fail-above 0", 0);
    run("diff a b --fail-above 0", 0);
    run("diff a new/a --symbols parse,print --fail-above 0", 0);

    run("diff a,b new --html page.html", 0);
    let seen = drive(&dir.path().join("page.html"), DRIVER, "", 1200);
    assert_eq!(seen["red"], json!(["scan"]));
    let tip = seen["tip"].as_str().unwrap().strip_prefix("new - old: ");
    assert!(
        tip.unwrap().ends_with('K') || tip.unwrap().starts_with("99"),
        "{seen}"
    );
}

/// Counts are compared whichever tool took them, and repeats tell their noise.
#[test]
fn counts_of_both_tools_are_compared() {
    require_root!();
    let dir = scratch();
    let runs = [
        (pmu("stat -r 4"), "old", 400),
        (perf("stat -r 3"), "new", 600),
    ];
    for (mut stat, file, calls) in runs {
        stat.words("-j -e syscalls:sys_enter_getppid -o")
            .arg(file)
            .workload(&format!("getppid {calls}"))
            .current_dir(&dir)
            .succeeds();
    }
    let mut gate = pmu("diff old new --json --fail-above 49");
    let diff = gate.current_dir(&dir).exits(3).json();
    let event = &diff["events"][0];
    let seen = json!([
        diff["old_runs"],
        event["change_percent"],
        event["significant"]
    ]);
    assert_eq!(seen, json!([4, 50.0, true]));
}
