//! One pass over all that may have changed: the hot blocks, the classes and the roots, and the unmarked
//! objects that those lead to. It goes in small steps, so it can begin in a pause and end after it.

use std::time::Instant;

use super::blocks::Blocks;
use super::classes::Classes;
use super::frozen::Frozen;
use super::root_ids::RootIds;
use super::scanner::{Pass, Scanner, Sort};
use super::unmarked::Task;
use crate::probes::heap::bits::{Bits, Cursor};
use crate::probes::heap::live_set::LiveSet;
use crate::probes::heap::stop::Stop;

/// The steps between two looks at the clock.
const STEPS_AT_ONCE: u32 = 32;
const SORTS: [Sort; 2] = [Sort::Fixed, Sort::Adopted];

/// What a round goes through, in its order.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Phase {
    Blocks,
    Classes,
    /// The [frozen](Frozen) objects that those have led to, which could wait.
    PutOff,
    Roots,
    /// The classes that only the roots have led to.
    LastClasses,
    Done,
}

/// When a round is to stop before it is done.
#[derive(Clone, Copy, Default)]
pub struct Limit {
    pub until: Option<Instant>,
    pub at_young_gc: bool,
}

pub struct Round<'f> {
    /// The phases before this one are over, with all that they have led to.
    phase: Phase,
    /// Those before this one have been read as they were in the pause.
    pub reached: Phase,
    /// Whether it has read anything that the program may have changed since then.
    is_late: bool,
    frozen: Option<&'f mut Frozen>,
    /// The first phase that it leaves out.
    end: Phase,
    blocks: fn(&Blocks) -> &Bits,
    cursors: [Cursor; 2],
    epoch: u32,
    /// The checksum of all that it has read before the roots.
    pub digest: u64,
}

impl<'f> Round<'f> {
    /// `blocks` chooses the blocks, and `most` is how many unmarked objects it may find.
    pub fn new(
        (scanner, classes): (&mut Scanner, &mut Classes),
        live: &LiveSet,
        (pass, blocks): (Pass, fn(&Blocks) -> &Bits),
        most: u64,
    ) -> Self {
        (scanner.pass, scanner.digest) = (pass, 0);
        scanner.unmarked.start_round(most, pass == Pass::Aftermath);
        classes.start_round();
        let end = match pass {
            Pass::Aftermath | Pass::RootAddresses => Phase::Classes,
            Pass::Rehearsal => Phase::Roots,
            Pass::Final => Phase::Done,
        };
        let cursors = SORTS.map(|sort| blocks(scanner.blocks(sort)).cursor());
        let (phase, epoch) = (Phase::Blocks, live.epoch());
        Self {
            phase,
            reached: phase,
            is_late: false,
            frozen: None,
            end,
            blocks,
            cursors,
            epoch,
            digest: 0,
        }
    }

    pub fn with(self, frozen: Option<&'f mut Frozen>) -> Self {
        Self { frozen, ..self }
    }

    pub fn is_done(&self) -> bool {
        self.phase == self.end
    }

    /// Whether a young GC has come since it began.
    pub fn is_interrupted(&self, live: &LiveSet) -> bool {
        live.epoch() != self.epoch
    }

    pub fn go_on(
        &mut self,
        (scanner, classes, roots): (&mut Scanner, &mut Classes, &mut RootIds),
        live: &mut LiveSet,
        limit: Limit,
    ) -> Result<(), Stop> {
        let is_beside = !live.is_paused();
        self.is_late |= is_beside && self.reads_anew();
        let is_over = || limit.until.is_some_and(|until| Instant::now() > until);
        while !self.is_done() && !scanner.output.is_behind && !is_over() {
            for _ in 0..STEPS_AT_ONCE {
                scanner.make_way(live)?;
                if self.is_done()
                    || limit.at_young_gc && self.is_interrupted(live) && self.owes_nothing()
                {
                    return Ok(());
                } else if let Some(task) = scanner.unmarked.tasks.next(|_| is_beside) {
                    self.take_on(task, (scanner, live), is_beside);
                } else if !self.step((scanner, classes, roots), live)? {
                    self.end_phase(scanner, live);
                    self.is_late |= is_beside && self.reads_anew();
                }
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn take_on(&mut self, task: Task, (scanner, live): (&mut Scanner, &LiveSet), is_beside: bool) {
        let mut frozen = self.frozen.as_deref_mut().filter(|_| !self.is_late);
        if self.phase >= Phase::PutOff
            || !frozen.as_mut().is_some_and(|it| scanner.puts_off(live, task, it))
        {
            // SAFETY: until the round is late, it has followed only references of the pause.
            self.is_late |=
                unsafe { scanner.write_task(live, task, frozen.as_deref()) } && is_beside;
        }
    }

    /// Whether the phase's steps read the heap or the VM, and not just what the pause has noted.
    fn reads_anew(&self) -> bool {
        self.frozen.is_none() || !matches!(self.phase, Phase::PutOff | Phase::Roots)
    }

    /// An object that stays is found only once, so one that has been put off must be written in any case.
    fn owes_nothing(&self) -> bool {
        self.frozen.is_none() || self.phase > Phase::PutOff
    }

    fn end_phase(&mut self, scanner: &Scanner, live: &LiveSet) {
        if self.phase <= Phase::PutOff {
            self.digest = scanner.digest;
        }
        self.phase = match self.phase {
            Phase::Blocks => Phase::Classes,
            Phase::Classes => Phase::PutOff,
            Phase::PutOff => Phase::Roots,
            Phase::Roots => Phase::LastClasses,
            Phase::LastClasses | Phase::Done => Phase::Done,
        };
        if !self.is_late && !self.is_interrupted(live) {
            self.reached = self.phase;
        }
    }

    /// False if the phase has nothing left.
    fn step(
        &mut self,
        (scanner, classes, roots): (&mut Scanner, &mut Classes, &mut RootIds),
        live: &LiveSet,
    ) -> Result<bool, Stop> {
        Ok(match self.phase {
            Phase::Blocks => {
                let next = SORTS.into_iter().zip(&mut self.cursors).find_map(|(sort, cursor)| {
                    Some((sort, (self.blocks)(scanner.blocks(sort)).next(cursor)?))
                });
                next.inspect(|&(sort, block)| scanner.refresh(live, sort, block)).is_some()
            }
            Phase::Classes | Phase::LastClasses => classes.step(scanner, live)?,
            Phase::PutOff => {
                let Some(next) = self.frozen.as_mut().and_then(|it| it.take(live)) else {
                    return Ok(false);
                };
                next.into_iter().for_each(|object| scanner.unmarked.resume(object));
                true
            }
            Phase::Roots => roots.step(classes, scanner, live),
            Phase::Done => false,
        })
    }
}
