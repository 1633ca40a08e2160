//! Follows functions through their jumps, to every instruction at which a call of theirs can end.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use pmu_common::calls::{Actions, Execution};
use rustc_hash::{FxHashMap, FxHashSet};

use super::body::Body;
use super::entry;
use super::patterns::{Location, hot_part};
use super::program::{Frame, Program};
use super::ways::Ways;
use crate::error::Refusal;
use crate::symbols::disassembly::{Flow, Instruction};

/// Every probe slows the target, and takes time to place and to remove.
const MOST_SITES: usize = 20_000;
/// More than this between two functions is no padding.
const LONGEST_PADDING: u64 = 64;

/// One instruction to probe.
#[derive(Clone, Copy, Debug)]
pub struct CallSite {
    /// The position of its file, and its offset there.
    pub file: usize,
    pub offset: u64,
    pub actions: Actions,
    pub execution: Execution,
    /// With [`Actions::ENTER`]: the function's position, and how far it has moved the stack pointer.
    pub function: usize,
    pub frame_bytes: u64,
}

/// Where a jump leads.
#[derive(Clone, Default)]
struct Destinations {
    known: Vec<Location>,
    /// Whether it may also lead somewhere else.
    is_open: bool,
}

/// A jump that is taken whenever it is reached, by a function that has no frame left.
struct TailJump {
    program: usize,
    from: Rc<Body>,
    /// Its position among the instructions.
    position: usize,
    to: Vec<Location>,
}

pub struct Finder<'a> {
    programs: &'a [Program],
    /// Those of the measured functions.
    starts: FxHashSet<Location>,
    /// Each body that a call may reach by jumps alone, by its start, or why it cannot be probed.
    bodies: FxHashMap<Location, Result<Rc<Body>, &'static str>>,
    /// Those of them that have no probes yet, each with its program.
    pending: Vec<(usize, Rc<Body>)>,
    /// By mangled name.
    definitions: FxHashMap<&'a str, Destinations>,
    /// Where the jumps of all the bodies lead.
    targets: FxHashSet<Location>,
    ways: Ways,
    tail_jumps: Vec<TailJump>,
    sites: BTreeMap<Location, CallSite>,
}

impl<'a> Finder<'a> {
    /// Finds how calls of the functions at `starts` go on and end.
    pub fn new(programs: &'a [Program], starts: &[Location]) -> Result<Self, Refusal> {
        let mut finder = Self {
            programs,
            starts: starts.iter().copied().collect(),
            bodies: FxHashMap::default(),
            pending: Vec::new(),
            definitions: FxHashMap::default(),
            targets: FxHashSet::default(),
            ways: Ways::default(),
            tail_jumps: Vec::new(),
            sites: BTreeMap::new(),
        };
        for &start in starts {
            // `enter` tells of a body that cannot be probed.
            let _ = finder.reach(start);
        }
        while let Some((program, body)) = finder.pending.pop() {
            finder.probe_exits(program, &body);
            if finder.sites.len() > MOST_SITES {
                let rule = format!(
                    "these functions have more than {MOST_SITES} returns and tail calls to probe"
                );
                return Err(Refusal::new("-f", rule, "name fewer"));
            }
        }
        finder.mark_unmeasured();
        Ok(finder)
    }

    /// Counts the calls that begin at `start` as those of `function`, or says why it cannot.
    pub fn enter(&mut self, start: Location, function: usize) -> Result<(), &'static str> {
        let (body, program) = (self.reach(start)?, start.program);
        let is_target = |address| self.targets.contains(&Location { program, address });
        let site = entry::find(&self.programs[program], &body, start.address, is_target).and_then(
            |entry| {
                Some((
                    self.add(program, &body, entry.instruction, Actions::ENTER)?,
                    entry.frame_bytes,
                ))
            },
        );
        let (site, frame_bytes) = site.ok_or("the kernel cannot probe its first instructions")?;
        (site.function, site.frame_bytes) = (function, frame_bytes);
        Ok(())
    }

    /// Adds what counters need: sites that tell which goroutine a thread runs, and one that
    /// has a new process fault in the kernel's page for single steps before any call.
    pub fn prepare_counting(&mut self) {
        let has_go = |site: &&CallSite| site.actions.contains(Actions::GO);
        let go = BTreeSet::from_iter(self.sites.values().filter(has_go).map(|site| site.file));
        for (index, program) in self.programs.iter().enumerate() {
            let scheduler = [
                ("runtime.schedule", Actions::GO_SCHEDULE),
                ("runtime.execute", Actions::GO_EXECUTE),
            ];
            for (name, action) in scheduler.into_iter().filter(|_| go.contains(&index)) {
                for body in program
                    .functions_named(name)
                    .flat_map(|start| Body::around(program, start))
                {
                    body.instructions
                        .first()
                        .map(|first| self.add(index, &body, first, action));
                }
            }
        }
        if let Some(program) = self.programs.first()
            && let Ok(body) = Body::around(program, program.entry)
            && let Some(first) = body
                .instructions
                .iter()
                .find(|each| body.execution(each) == Some(Execution::Stepped))
        {
            self.add(0, &body, first, Actions::empty());
        }
    }

    pub fn into_sites(self) -> Vec<CallSite> {
        self.sites.into_values().collect()
    }

    /// A function that is reached by a tail call may also be called by itself, from the very place
    /// at which a measured call has ended unseen. Its return must not be taken for that call's.
    fn mark_unmeasured(&mut self) {
        let starts = self.starts.iter().map(|&start| self.start_of(start));
        let own = self.ways.own_bodies(starts);
        for jump in std::mem::take(&mut self.tail_jumps) {
            let TailJump { program, from, .. } = &jump;
            let instruction = &from.instructions[jump.position];
            let here = Location {
                program: *program,
                address: instruction.address,
            };
            let leaves = |site: &CallSite| site.actions.contains(Actions::LEAVE);
            if (own.contains(&self.start_of(here)) || self.sites.get(&here).is_some_and(leaves))
                && jump.to.iter().any(|&to| !own.contains(&self.start_of(to)))
            {
                self.add(*program, from, instruction, Actions::JUMP_OUT);
            }
        }
        let mut sites = std::mem::take(&mut self.sites);
        for (&location, site) in &mut sites {
            let is_own = own.contains(&self.start_of(location));
            site.actions.set(Actions::UNMEASURED, !is_own);
        }
        self.sites = sites;
    }

    /// That of the body which holds `location`.
    fn start_of(&self, location: Location) -> Location {
        let image = &self.programs[location.program].image;
        let addresses = image.function_around(location.address);
        Location {
            address: addresses.map_or(location.address, |addresses| addresses.start),
            ..location
        }
    }

    /// Notes that the function of the body at `from` goes on at `to`.
    fn go_on(&mut self, from: Location, to: Location) {
        self.ways.add(from, self.start_of(to));
        let _ = self.reach(to);
    }

    /// The body that holds `location`, whose exits will be probed.
    fn reach(&mut self, location: Location) -> Result<Rc<Body>, &'static str> {
        let (program, start) = (&self.programs[location.program], self.start_of(location));
        let read = || {
            let body = Rc::new(Body::around(program, location.address)?);
            self.pending.push((location.program, Rc::clone(&body)));
            Ok(body)
        };
        self.bodies.entry(start).or_insert_with(read).clone()
    }

    fn probe_exits(&mut self, index: usize, body: &Rc<Body>) {
        let program = &self.programs[index];
        let here = |address| Location {
            program: index,
            address,
        };
        let (start, end) = (body.addresses.start, body.addresses.end);
        for (position, instruction) in body.instructions.iter().enumerate() {
            let destinations = match instruction.flow {
                Flow::Return => {
                    self.add(index, body, instruction, Actions::RETURN);
                    continue;
                }
                Flow::Jump(Some(target)) | Flow::ConditionalJump(target) => {
                    self.direct(here(target))
                }
                Flow::Jump(None) => self.indirect(program, instruction),
                _ => continue,
            };
            let mut to = destinations.known.clone();
            to.retain(|&to| self.start_of(to) != here(start));
            let actions = self.jump(here(start), destinations);
            if !to.is_empty()
                && matches!(instruction.flow, Flow::Jump(_))
                && matches!(program.frame(instruction.address), Frame::Bytes(0))
                && body.execution(instruction).is_some()
            {
                self.tail_jumps.push(TailJump {
                    program: index,
                    from: Rc::clone(body),
                    position,
                    to,
                });
            } else {
                to.into_iter().for_each(|to| self.go_on(here(start), to));
            }
            if !actions.is_empty() {
                self.add(index, body, instruction, actions);
            }
            if matches!(instruction.flow, Flow::ConditionalJump(_))
                && actions.intersects(Actions::LOOP | Actions::TAIL_CALL)
                && let Some(next) = body.instructions.get(position + 1)
            {
                self.add(index, body, next, Actions::NOT_TAKEN);
            }
        }
        let next = [
            program.image.symbols.next_after(end - 1),
            program.image.functions.next_after(end - 1),
        ];
        if let Some(next) = next
            .into_iter()
            .flatten()
            .min()
            .filter(|next| next - end <= LONGEST_PADDING)
            && body.falls_through()
        {
            self.go_on(here(start), here(next));
        }
        // A jump table may be the only way to the cold part.
        if body
            .instructions
            .iter()
            .any(|each| each.flow == Flow::Jump(None))
            && let Some(name) = program.symbol(start)
        {
            for cold in program.functions_named(&format!("{name}.cold")) {
                self.go_on(here(start), here(cold));
            }
        }
    }

    /// Follows a jump from the body at `from`, and says what taking it means.
    fn jump(&mut self, from: Location, destinations: Destinations) -> Actions {
        let name = |location: Location| self.programs[location.program].symbol(location.address);
        let mut actions = Actions::empty();
        actions.set(Actions::LEAVE, destinations.is_open);
        for &to in destinations
            .known
            .iter()
            .filter(|to| self.starts.contains(to))
        {
            let is_own = to == from
                || name(from)
                    .and_then(hot_part)
                    .is_some_and(|hot| Some(hot) == name(to));
            actions |= if is_own {
                Actions::LOOP
            } else {
                Actions::TAIL_CALL
            };
        }
        for to in destinations.known {
            self.targets.insert(to);
            if self.reach(to).is_err() {
                actions |= Actions::LEAVE;
            }
        }
        actions
    }

    fn direct(&mut self, target: Location) -> Destinations {
        let stub = self.programs[target.program].symbol(target.address);
        match stub.and_then(|stub| stub.strip_suffix("@plt")) {
            Some(name) => self.definitions(name),
            None => Destinations {
                known: vec![target],
                is_open: false,
            },
        }
    }

    /// A function that still has a frame is not leaving: it jumps through a table of its own.
    fn indirect(&mut self, program: &'a Program, jump: &Instruction) -> Destinations {
        match jump.data.and_then(|slot| program.got_callee(slot)) {
            Some(name) => self.definitions(name),
            None => Destinations {
                known: Vec::new(),
                is_open: matches!(
                    program.frame(jump.address),
                    Frame::Bytes(0) | Frame::Unknown
                ),
            },
        }
    }

    /// Every function that the dynamic linker could bind `name` to. One too many does no harm.
    fn definitions(&mut self, name: &'a str) -> Destinations {
        let find = || {
            let mut found = Destinations::default();
            for (index, program) in self.programs.iter().enumerate() {
                for start in program.functions_named(name) {
                    found.is_open |= program.is_ifunc(start);
                    let starts = match program.is_ifunc(start) {
                        true => program.implementations(start),
                        false => vec![start],
                    };
                    found
                        .known
                        .extend(starts.into_iter().map(|address| Location {
                            program: index,
                            address,
                        }));
                }
            }
            found.is_open |= found.known.is_empty();
            found
        };
        self.definitions.entry(name).or_insert_with(find).clone()
    }

    /// `None` if the kernel cannot probe the instruction.
    fn add(
        &mut self,
        file: usize,
        body: &Body,
        instruction: &Instruction,
        actions: Actions,
    ) -> Option<&mut CallSite> {
        let (program, address) = (&self.programs[file], instruction.address);
        let site = self
            .sites
            .entry(Location {
                program: file,
                address,
            })
            .or_insert(CallSite {
                file,
                offset: program.image.segments.offset_of(address)?,
                actions: Actions::empty(),
                execution: body.execution(instruction)?,
                function: 0,
                frame_bytes: 0,
            });
        site.actions |= actions;
        // The scheduler runs on no goroutine's behalf.
        if program.is_go(body.addresses.start)
            && !actions.intersects(Actions::GO_SCHEDULE | Actions::GO_EXECUTE)
        {
            site.actions |= Actions::GO;
        }
        Some(site)
    }
}
