//! Made-up streams for the tests of the views.

use super::{Key, Keys, Labeller, Profile};
use crate::record::{Address, EventInfo, Header, Mmap, Mode, Record, Sample, Task, Time};
use crate::symbols::Options;

pub fn event(name: &str) -> EventInfo {
    EventInfo {
        name: name.into(),
        ..EventInfo::default()
    }
}

pub fn header(sampled: &str, counters: &[&str]) -> Header {
    Header {
        events: vec![event(sampled)],
        counters: counters.iter().map(|name| event(name)).collect(),
        ..Header::default()
    }
}

/// A profile by library. Each sample is its period and the libraries of its stack, outermost first.
pub fn profile(samples: &[(&str, u64)]) -> (Profile, Labeller) {
    let header = header("cycles", &[]);
    let mut labeller = Labeller::new(
        &header,
        Options::recorded(&header),
        Keys::new(&[Key::Library]),
    );
    let mut profile = Profile::new(&header);
    let mut next = 0;
    for &(stack, period) in samples {
        let mut user_stack = Vec::new();
        for library in stack.rsplit(' ') {
            next += 0x1000;
            let mapping = Record::Mmap(Mmap {
                time: Time(0),
                task: Task::default(),
                start: Address(next),
                len: 0x1000,
                offset: 0,
                executable: true,
                path: format!("/nowhere/{library}").into(),
                build_id: None,
                inode: None,
            });
            profile.add(&mapping, &mut labeller);
            user_stack.push(Address(next + 8));
        }
        let sample = Sample {
            task: Some(Task::default()),
            mode: Mode::User,
            period: Some(period),
            user_stack,
            ..Sample::default()
        };
        profile.add(&Record::Sample(Box::new(sample)), &mut labeller);
    }
    (profile, labeller)
}
