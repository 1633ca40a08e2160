//! The page of `report --html`, in headless Chromium.

use std::fs;
use std::path::Path;

use pmu_tests::{Run, is_near, is_root, perf, pmu, require_root, scratch, test_data, tool};
use serde_json::{Value, json};

use super::report::{HOSTILE_SHOWN, hostile_workload};

/// Opens the page of a recording, lets `page_driver.js` use it, and gives what that saw.
fn browse(recording: &Path) -> Value {
    let dir = scratch();
    let path = dir.path().join("page.html");
    pmu("report -i")
        .arg(recording)
        .arg("--html")
        .arg(&path)
        .succeeds();
    let page = fs::read_to_string(&path).unwrap();
    assert_eq!(page.matches("<script").count(), 2);
    assert!(!page.contains('\x1b') && page.contains("default-src 'none'"));
    let driver = include_str!("page_driver.js");
    fs::write(&path, format!("{page}<script>{driver}</script>")).unwrap();

    let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync \
        --disable-background-networking --disable-component-update --user-data-dir=profile \
        --enable-logging=stderr --window-size=1200,900 --dump-dom";
    let sandbox = if is_root() { "--no-sandbox" } else { "" };
    let shown = tool("chromium", flags)
        .words(sandbox)
        .arg(&path)
        .current_dir(&dir)
        .succeeds();
    assert!(!shown.stderr.contains("CONSOLE"), "{}", shown.stderr);
    let seen = shown
        .stdout
        .split("<body>")
        .nth(1)
        .unwrap()
        .split("</body>")
        .next()
        .unwrap();
    let seen = seen
        .replace("&lt;", "<")
        .replace("&gt;", ">")
        .replace("&amp;", "&");
    serde_json::from_str(&seen).unwrap_or_else(|error| panic!("{error}: {shown}"))
}

/// The flame graph zooms, searches and colours by a ratio, and a hostile name stays text.
#[test]
fn the_flame_graph_works() {
    require_root!();
    let dir = scratch();
    let mut record =
        perf("record -N -g --sample-cpu -c 40 -e {page-faults,syscalls:sys_enter_getppid}:S --");
    record
        .arg(hostile_workload(&dir))
        .words("ratios 8000")
        .current_dir(&dir)
        .succeeds();
    let seen = browse(&dir.path().join("perf.data"));
    let near = |value: &Value, wanted: f64| is_near(value.as_f64().unwrap(), wanted, 0.05);
    let flame = &seen["flame"];

    assert_eq!(seen["second_frame"], HOSTILE_SHOWN);
    assert!(near(&flame["width"], 0.5), "{seen}");
    assert_eq!(flame["zoomed"], json!({"width": 1, "other_shown": false}));
    assert_eq!(flame["width_after_reset"], flame["width"]);
    assert_eq!(flame["matches"], json!(["nine_calls_a_fault"]));
    assert!(near(&flame["matched_percent"], 50.0), "{seen}");
    assert!(near(&flame["ratio_in_tip"], 9.0), "{seen}");
    assert_eq!(flame["red_by_ratio"], json!([false, true]));
    assert_eq!(flame["red_by_kind"], json!([true, true]));
    assert!(
        seen["lanes"][0].as_str().unwrap().starts_with("CPU "),
        "{seen}"
    );
}

/// A recording of memory loads on real hardware has the memory views.
#[test]
fn memory_views_are_shown() {
    let Some(path) = test_data("perfdata/quipper/perf.data.weight_struct") else {
        return;
    };
    let seen = browse(&path);
    assert_eq!(seen["memory"][0], "By level");
}

/// A recording in which a CPU cycled shows its absence, its gap and the uncore's rates.
#[test]
fn the_timeline_shows_hotplug_and_the_uncore() {
    let seen = browse(Path::new("offline/recordings/version-1.data"));
    println!("{seen}");
    let spans = seen["spans"].to_string();
    assert!(
        spans.contains("CPU 3 offline for") && spans.contains("CPU 3 not watched for"),
        "{seen}"
    );
    assert!(
        seen["uncore"].as_array().unwrap().contains(&json!(true)),
        "{seen}"
    );
}
