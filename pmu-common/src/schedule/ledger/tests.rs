//! A model of two CPUs and four threads that knows what each thread truly used.

use std::cell::Cell;
use std::rc::Rc;

use proptest::prelude::*;

use super::super::Life;
use super::super::word::interrupts;
use super::*;

const THREADS: usize = 4;
/// This thread has no account.
const UNWATCHED: usize = 3;

#[derive(Default)]
struct Core {
    life: Life,
    ledger: Ledger,
    count: Cell<u64>,
    /// The generation that the event in the slot was opened in; in others it stands still.
    opened: Cell<Generation>,
    off_pmu: Cell<bool>,
    running: Cell<usize>,
}

impl Counters for Core {
    fn slots(&self) -> usize {
        1
    }

    fn generation(&self) -> Option<Generation> {
        self.life.armed()
    }

    fn read(&self, _: usize) -> Option<u64> {
        (!self.off_pmu.get()).then(|| self.count.get())
    }
}

#[derive(Default)]
struct Model {
    cores: [Core; 2],
    accounts: [Account; THREADS],
    truth: [Cell<u64>; THREADS],
    unknown: Cell<usize>,
}

#[derive(Clone, Debug)]
enum Step {
    Work(u64),
    Sample,
    /// A switch, with an NMI's sample before one of its accesses.
    Switch {
        to: usize,
        nmi: Option<usize>,
    },
    Cycle,
    Rearm,
    LoseCounter,
}

impl Model {
    fn start() -> Rc<Self> {
        let model = Rc::new(Self::default());
        for (cpu, core) in model.cores.iter().enumerate() {
            core.life.arm(core.life.generation());
            core.running.set(cpu);
            core.ledger.switch(core, None, ThreadKey(cpu as u32), true);
        }
        model
    }

    fn account(&self, thread: usize) -> Option<&Account> {
        (thread != UNWATCHED).then(|| &self.accounts[thread])
    }

    fn sample(&self, cpu: usize) {
        let core = &self.cores[cpu];
        let thread = core.running.get();
        let Some(account) = self.account(thread) else {
            return;
        };
        let mut deltas = [0; MAX_COUNTERS];
        match core
            .ledger
            .sample(core, ThreadKey(thread as u32), account, &mut deltas)
        {
            Missing::SWITCHING => {}
            Missing(0) => assert_eq!(deltas[0], self.truth[thread].take()),
            _ => {
                self.truth[thread].set(0);
                self.unknown.update(|unknown| unknown + 1);
            }
        }
    }

    fn step(self: &Rc<Self>, cpu: usize, step: Step) {
        let core = &self.cores[cpu];
        match step {
            Step::Work(amount) => {
                self.truth[core.running.get()].update(|truth| truth + amount);
                if core.opened.get() == core.life.generation() && !core.off_pmu.get() {
                    core.count.update(|count| count + amount);
                }
            }
            Step::Sample => self.sample(cpu),
            Step::Switch { to, .. } if self.cores.iter().any(|core| core.running.get() == to) => {}
            Step::Switch { to, nmi } => {
                let from = self.account(core.running.get());
                let switch = || {
                    core.ledger
                        .switch(core, from, ThreadKey(to as u32), to != UNWATCHED)
                };
                let model = Rc::clone(self);
                match nmi {
                    Some(at) => interrupts::during(at, move || model.sample(cpu), switch),
                    None => switch(),
                }
                core.running.set(to);
            }
            Step::Cycle => {
                core.life.step();
                core.life.step();
            }
            Step::Rearm if core.life.armed().is_some() => {}
            Step::Rearm => {
                core.opened.set(core.life.generation());
                core.count.set(0);
                core.off_pmu.set(false);
                core.life.arm(core.opened.get());
            }
            Step::LoseCounter => core.off_pmu.set(true),
        }
    }
}

fn calm_step() -> impl Strategy<Value = Step> {
    prop_oneof![
        (1..1000u64).prop_map(Step::Work),
        Just(Step::Sample),
        (0..THREADS, prop::option::of(0..20usize)).prop_map(|(to, nmi)| Step::Switch { to, nmi }),
    ]
}

fn any_step() -> impl Strategy<Value = Step> {
    prop_oneof![20 => calm_step(), 1 => Just(Step::Cycle), 3 => Just(Step::Rearm), 1 => Just(Step::LoseCounter)]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    /// With live counters every delta is known and true, wherever an NMI lands in a switch.
    #[test]
    fn deltas_are_exact(steps in prop::collection::vec((0..2usize, calm_step()), 0..200)) {
        let model = Model::start();
        for (cpu, step) in steps {
            model.step(cpu, step);
        }
        prop_assert_eq!(model.unknown.get(), 0);
    }

    /// Through hotplug and lost counters a delta is true or absent, and is known again after.
    #[test]
    fn deltas_are_true_or_absent(steps in prop::collection::vec((0..2usize, any_step()), 0..200)) {
        let model = Model::start();
        for (cpu, step) in steps {
            model.step(cpu, step);
        }
        for step in [Step::Cycle, Step::Rearm, Step::Sample, Step::Work(7)] {
            model.step(0, step);
        }
        let unknown = model.unknown.get();
        model.sample(0);
        prop_assert_eq!(model.unknown.get(), unknown);
    }
}
