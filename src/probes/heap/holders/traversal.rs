//! The traversal itself: depth first, on a stack of its own.
//!
//! Beside a running application it must pass through young objects, which any young GC moves. So
//! a fixed object that leads to young ones leaves a note on the stack beneath them. A young GC voids
//! the young entries. When the note comes to the top, its object is scanned *again*, which finds them
//! in their new places. That second scan counts no young object, since the first may have.
//!
//! The note is needed without a young GC too. The program may have unlinked a young node, such as the
//! head of a queue, before the walk got through it to all that lies behind.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::ledger::Ledger;
use super::shapes::{ROOT, Shapes};
use crate::arch;
use crate::hotspot::{Klass, ObjectModel, Oop, prefetch};
use crate::probes::heap::census::Counts;
use crate::probes::heap::claims::Claims;
use crate::probes::heap::live_set::{Handle, LiveSet};
use crate::probes::heap::stop::Stop;

/// The array elements that are scanned at once.
const SLICE: u32 = 128;
/// How often an object is scanned again before its young descendants are given up.
const MAX_AGAIN: u8 = 3;
/// The free entries that the stack has before a scan. Few classes have more fields.
const STACK_ROOM: usize = 512;

/// Why the result is approximate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Caveat {
    #[error("young objects moved during the cycle, so their share is approximate")]
    Moved,
    #[error("part of the graph was too deep to follow, so it is unattributed")]
    TooDeep,
}

/// Who is charged with what a scan claims.
#[derive(Clone, Copy, PartialEq)]
enum Charge {
    /// Each field is a holder of its own.
    Fields,
    Holder(u32),
    Nobody,
}

/// An object, or a slice of an array, on the stack.
#[derive(Clone, Copy)]
struct Task {
    object: Handle,
    /// Its shape, or [`STATICS`].
    shape: u32,
    first_element: u32,
    charge: Charge,
    /// How many scans came before this one.
    again: u8,
}

/// Stands for the static fields of the class in hand, whose mirror is looked up afresh.
const STATICS: u32 = u32::MAX;

pub struct Traversal<'a> {
    model: &'a ObjectModel,
    shapes: Shapes<'a>,
    ledger: Ledger,
    claims: Claims,
    stack: Vec<Task>,
    max_stack: usize,
    statics: Option<(Klass, Range<u32>)>,
    /// The holder of each `ThreadLocal` that a static field refers to, by its identity.
    thread_locals: FxHashMap<u32, u32>,
    /// The epoch of the claims on objects that are not fixed.
    epoch: u32,
    /// The fixed objects claimed since progress was last reported.
    claimed: u64,
    /// Where the current scan began to push, and whether it has pushed a moving object.
    base: usize,
    pushed_moving: bool,
    overflowed: bool,
}

impl<'a> Traversal<'a> {
    pub fn new(model: &'a ObjectModel, unfixed: &'a Counts, epoch: u32) -> Result<Self, Stop> {
        Ok(Self {
            model,
            shapes: Shapes::new(model, unfixed),
            ledger: Ledger::default(),
            claims: Claims::new(&model.objects)?,
            stack: Vec::new(),
            // With the claims' 1.56% of the heap, this keeps the whole under 2%.
            max_stack: (model.objects.heap.len() / 400 / size_of::<Task>()).max(1 << 14),
            statics: None,
            thread_locals: FxHashMap::default(),
            epoch,
            claimed: 0,
            base: 0,
            pushed_moving: false,
            overflowed: false,
        })
    }

    pub fn run(&mut self, live: &mut LiveSet) -> Result<Option<Caveat>, Stop> {
        self.start_at_statics(live, false)?;
        live.each(|live, object| match self.shape_of(live, object) {
            Some((shape, true)) => self.start_at(live, object, shape, Charge::Fields),
            _ => Ok(()),
        })?;
        self.start_at_statics(live, true)?;
        for index in 0..live.roots().roots.len() {
            self.make_way(live)?;
            if let Some(target) = live.root(index) {
                self.base = 0;
                self.follow(live, ROOT, target, (Charge::Fields, 0, STATICS))?;
                self.drain(live)?;
            }
        }
        live.each(|live, object| {
            if self.claims.is_claimed(object.address()) {
                return Ok(());
            }
            live.advance(1);
            let Some((shape, false)) = self.shape_of(live, object) else { return Ok(()) };
            self.claims.claim(object.address());
            self.start_at(live, object, shape, Charge::Nobody)
        })?;
        let moved = (live.epoch() > 0).then_some(Caveat::Moved);
        Ok(if self.overflowed { Some(Caveat::TooDeep) } else { moved })
    }

    /// The results, and the tables that are no longer needed.
    pub fn finish(self) -> (Shapes<'a>, Ledger, impl Sized + use<>) {
        (self.shapes, self.ledger, (self.claims, self.stack))
    }

    /// The shape of a fixed object, and whether that is an owner's.
    #[inline(always)]
    fn shape_of(&mut self, live: &LiveSet, object: Handle) -> Option<(u32, bool)> {
        let shape = self.shapes.of(live.get(object)?);
        Some((shape, self.shapes.shapes[shape as usize].is_owner))
    }

    fn start_at_statics(&mut self, live: &mut LiveSet, of_jdk: bool) -> Result<(), Stop> {
        for class in self.model.klasses.all() {
            self.make_way(live)?;
            let no_gc = live.no_gc()?;
            if self.shapes.is_jdk(class, no_gc) == of_jdk
                && let Some(mirror) = self.model.klasses.mirror(class, no_gc)
            {
                self.statics = Some((class, self.shapes.statics(class, mirror)));
                self.start_at(live, live.handle(mirror), STATICS, Charge::Fields)?;
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn start_at(
        &mut self,
        live: &mut LiveSet,
        object: Handle,
        shape: u32,
        charge: Charge,
    ) -> Result<(), Stop> {
        if shape != STATICS && self.shapes.shapes[shape as usize].links.is_empty() {
            return Ok(());
        }
        self.stack.push(Task { object, shape, first_element: 0, charge, again: 0 });
        self.drain(live)
    }

    fn drain(&mut self, live: &mut LiveSet) -> Result<(), Stop> {
        while let Some(task) = self.stack.pop() {
            if self.stack.capacity() - self.stack.len() < STACK_ROOM {
                self.grow_stack(live)?;
            }
            self.make_way(live)?;
            self.scan(live, task)?;
            live.advance(std::mem::take(&mut self.claimed));
        }
        Ok(())
    }

    /// Moving the stack takes as long as the graph is deep.
    #[cold]
    fn grow_stack(&mut self, live: &mut LiveSet) -> Result<(), Stop> {
        let mut grown = Ok(());
        live.outside(|| grown = self.stack.try_reserve(2 * STACK_ROOM))?;
        grown.or(Err(Stop::NoMemory))
    }

    #[inline(always)]
    fn make_way(&mut self, live: &mut LiveSet) -> Result<(), Stop> {
        live.make_way()?;
        if live.epoch() != self.epoch {
            self.claims.forget_moved(live)?;
            self.epoch = live.epoch();
        }
        Ok(())
    }

    #[inline(always)]
    fn scan(&mut self, live: &LiveSet, task: Task) -> Result<(), Stop> {
        let (objects, mut charge) = (&self.model.objects, task.charge);
        let (object, links, has_elements) = match self.shapes.shapes.get(task.shape as usize) {
            Some(shape) => {
                let Some(object) = live.get(task.object) else { return Ok(()) };
                let found = (object, shape.links.clone(), shape.has_elements);
                if let Some(key) = shape.thread_local_key {
                    charge = self.thread_local_holder(object, key).unwrap_or(charge);
                }
                found
            }
            None => {
                let Some((class, statics)) = self.statics.clone() else { return Ok(()) };
                let Some(mirror) = self.model.klasses.mirror(class, live.no_gc()?) else {
                    return Ok(());
                };
                (mirror, statics, false)
            }
        };
        self.stack.try_reserve(SLICE as usize + links.len() + 2).or(Err(Stop::NoMemory))?;

        let stays = task.object.is_fixed() || task.shape == STATICS;
        let from = (charge, task.again, task.shape);
        self.pushed_moving = false;
        if has_elements {
            let (length, first) = (objects.length(object) as u32, task.first_element);
            // A fixed slice that is scanned again has left the rest of its array on the stack.
            if length - first > SLICE && (task.again == 0 || !stays) {
                self.stack.push(Task { first_element: first + SLICE, ..task });
            }
            self.base = self.stack.len();
            let targets = objects.elements(object, first as usize..first as usize + SLICE as usize);
            targets.clone().flatten().for_each(|target| prefetch(target.address()));
            for target in targets.flatten() {
                self.follow(live, links.start, target, from)?;
            }
        } else {
            self.base = self.stack.len();
            for link in links {
                let offset = self.shapes.links[link as usize].offset as usize;
                // SAFETY: the links of an object's shape are its reference fields.
                if let Some(target) = unsafe { objects.follow(object, offset) } {
                    self.follow(live, link, target, from)?;
                }
            }
        }
        if self.pushed_moving && stays && task.again < MAX_AGAIN {
            self.stack.insert(self.base, Task { again: task.again + 1, ..task });
        }
        Ok(())
    }

    /// A thread's value of a `ThreadLocal` is charged to the static field that holds that.
    #[cold]
    fn thread_local_holder(&mut self, entry: Oop, key: u32) -> Option<Charge> {
        // SAFETY: the referent of a live reference, which is either cleared or alive.
        let local = unsafe { self.model.objects.follow(entry, key as usize) }?;
        let shape = self.shapes.of(local);
        let holder = self.thread_locals.get(&self.shapes.thread_local_id(shape, local)?)?;
        Some(Charge::Holder(*holder))
    }

    /// Counts a reference from a task with that charge, `again` and shape, and claims its target.
    #[inline(always)]
    fn follow<'s>(
        &mut self,
        live: &'s LiveSet,
        link: u32,
        target: Oop<'s>,
        (charge, again, from_shape): (Charge, u8, u32),
    ) -> Result<(), Stop> {
        let objects = &self.model.objects;
        let address = target.address();
        arch::await_stores(|| !live.is_fixed(address) && !self.claims.is_claimed(address));
        let key = objects.key(target);
        let (last_key, mut edge) = self.shapes.links[link as usize].last;
        if last_key != key {
            edge = self.ledger.edge(link, self.shapes.of(target))?;
            self.shapes.links[link as usize].last = (key, edge);
        }
        let to = self.ledger.edges[edge as usize].to;
        if from_shape == STATICS
            && link != ROOT
            && let Some(id) = self.shapes.thread_local_id(to, target)
        {
            self.thread_locals.entry(id).or_insert(edge);
        }

        if !(self.shapes.links[link as usize].claims && self.claims.claim(target.address())) {
            self.ledger.edges[edge as usize].references += u64::from(again == 0);
            return Ok(());
        }
        let object = live.handle(target);
        let is_fixed = object.is_fixed();
        self.claimed += u64::from(is_fixed);
        // A fixed object that was still unclaimed shows that no earlier scan got this far.
        self.ledger.edges[edge as usize].references += u64::from(again == 0 || is_fixed);

        let charge = if charge == Charge::Fields { Charge::Holder(edge) } else { charge };
        let shape = &mut self.shapes.shapes[to as usize];
        let bytes = objects.size_by(target, shape.sizing);
        // Objects newer than the census cannot be told from its survivors, and must not swell a class.
        let spare = !is_fixed && again == 0 && shape.spare.take(bytes);
        if is_fixed || spare {
            let holder = if let Charge::Holder(holder) = charge { Some(holder) } else { None };
            self.ledger.charge(edge, holder, bytes)?;
        }
        if !is_fixed {
            self.claims.may_move(target.address());
        }
        // A fixed owner is scanned in its own turn.
        if shape.links.is_empty() || shape.is_owner && is_fixed {
            return Ok(());
        } else if self.stack.len() >= self.max_stack {
            self.overflowed = true;
            return Ok(());
        }
        self.pushed_moving |= !is_fixed;
        self.stack.push(Task {
            object,
            shape: to,
            first_element: 0,
            charge: if shape.is_owner { Charge::Fields } else { charge },
            again: if is_fixed { 0 } else { again },
        });
        // Take the next node of a list last, so that the stack does not grow with its length.
        if to == from_shape {
            let top = self.stack.len() - 1;
            self.stack.swap(self.base, top);
        }
        Ok(())
    }
}
