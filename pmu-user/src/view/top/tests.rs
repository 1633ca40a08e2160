//! Whole screens, from made-up records.

use std::time::Duration;

use ratatui::Terminal;
use ratatui::backend::TestBackend;

use super::controls::Controls;
use super::draw::draw;
use crate::analysis::fixture::{event, header};
use crate::analysis::profile::{SortKey, SortKeys};
use crate::analysis::{TopScreen, Window};
use crate::machine::Cpu;
use crate::record::{Comm, Loss, LossReason, Record, Sample, Task, Time, UncoreReading};
use crate::symbols::Options;

const SECOND: u64 = 1_000_000_000;

/// Eight seconds with a sample each, whose IPC is 9 for the first three and then 1.5.
fn snapshot() -> TopScreen {
    let mut header = header("cycles", &["instructions"]);
    header.uncore.push(event("imc/reads/"));
    let (symbols, keys) = (
        Options::recorded(&header),
        SortKeys::new(&[SortKey::Command]),
    );
    let mut window = Window::new(&header, symbols, keys, Duration::from_secs(1)).unwrap();
    let (start, task) = (Time::now(), Task::default());
    let name = "db\x1b[2J".into();
    window
        .add(&mut Record::Comm(Comm {
            time: start,
            task,
            name,
            exec: false,
        }))
        .unwrap();
    window
        .add(&mut Record::Lost(Loss {
            time: start,
            cpu: None,
            count: 2,
            reason: LossReason::RingFull,
        }))
        .unwrap();
    for second in 1..=8 {
        let time = Time(start.0 + second * SECOND);
        let reading = |domain| UncoreReading {
            counter: 0,
            domain,
            total: (second * 2000) << domain,
            time,
        };
        window
            .add(&mut Record::Sample(Box::new(Sample {
                cpu: Some(Cpu(3)),
                task: Some(task),
                period: Some(100),
                counters: vec![Ok(if second <= 3 { 900 } else { 150 })],
                uncore: vec![reading(0), reading(1)],
                ..Sample::default()
            })))
            .unwrap();
        assert!(window.advance(time).unwrap());
    }
    window.snapshot()
}

fn screen(snapshot: &TopScreen, width: u16, height: u16) -> String {
    let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
    terminal
        .draw(|frame| draw(frame, snapshot, &mut Controls::default()))
        .unwrap();
    let cells = terminal.backend().buffer().content.iter();
    let text: String = cells.map(|cell| cell.symbol()).collect();
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The screen has the recent ratio, each socket's rate and the losses, and a name stays text.
#[test]
fn the_panels_show_their_figures() {
    let screen = screen(&snapshot(), 80, 24);
    let wanted = [
        "8 in all 2 lost",
        "socket 0 2,000 /s",
        "socket 1 4,000 /s",
        r"100.00% 5 1.50 db\u{1b}[2J",
    ];
    for text in wanted {
        assert!(screen.contains(text), "no {text}: {screen}");
    }
}

/// On 200 CPUs four threads name the samples. Each has the names of the others' batches too.
#[test]
fn workers_add_up_to_all_samples() {
    let mut header = header("cycles", &[]);
    header.host.topology.online = (0..200).map(Cpu).collect();
    let (symbols, keys) = (
        Options::recorded(&header),
        SortKeys::new(&[SortKey::Command]),
    );
    let mut window = Window::new(&header, symbols, keys, Duration::from_secs(1)).unwrap();
    let (time, task) = (Time::now(), Task::default());
    for (name, samples) in [("first", 3000), ("second", 2000), ("third", 7)] {
        let comm = Comm {
            time,
            task,
            name: name.into(),
            exec: false,
        };
        window.add(&mut Record::Comm(comm)).unwrap();
        for _ in 0..samples {
            let sample = Sample {
                task: Some(task),
                ..Sample::default()
            };
            window.add(&mut Record::Sample(Box::new(sample))).unwrap();
        }
    }
    assert!(window.advance(Time(time.0 + 2 * SECOND)).unwrap());
    let rows = window.snapshot().rankings.remove(0).rows;
    let rows = (rows.iter()).map(|row| (row.label.task.comm.as_deref().unwrap(), row.own.samples));
    assert_eq!(
        Vec::from_iter(rows),
        [("first", 3000), ("second", 2000), ("third", 7)]
    );
}

/// A terminal of any size can be drawn on, and keeps the headline if that fits.
#[test]
fn any_size_works() {
    let snapshot = snapshot();
    for width in [0, 1, 4, 9, 30, 300] {
        for height in [0, 1, 2, 5, 60] {
            let has_headline = screen(&snapshot, width, height).contains("pmu top");
            assert!(has_headline || width < 9 || height < 2, "{width}x{height}");
        }
    }
}
