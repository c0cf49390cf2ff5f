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

use super::ledger::{Charge, EdgeCount, Ledger};
use super::shapes::{Link, ROOT, Shape, Shapes};
use super::unclaimed::Unclaimed;
use crate::arch;
use crate::hotspot::{Klass, ObjectModel, Oop, prefetch};
use crate::probes::heap::census::Counts;
use crate::probes::heap::claims::Claims;
use crate::probes::heap::live_set::{Handle, LiveSet};
use crate::probes::heap::stop::Stop;

/// The array elements that are scanned at once.
const SLICE: u32 = 128;
/// The references that are followed, at the least, before making way again.
const TURN: u32 = 32;
/// How often an object is scanned again before its young descendants are given up.
const MAX_AGAIN: u8 = 3;
/// The free entries that the stack has before a turn. Few classes have more fields.
const STACK_ROOM: usize = 512;

/// Why the result is approximate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Caveat {
    #[error("young objects moved during the cycle, so their share is approximate")]
    Moved,
    #[error("part of the graph was too deep to follow, so it is unattributed")]
    TooDeep,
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
    unclaimed: Unclaimed,
    /// The claims on objects that are not marked.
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
            unclaimed: Unclaimed::new(&model.objects)?,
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
        self.unclaimed.fill(live)?;
        self.start_at_statics(live, false)?;
        live.each(
            #[inline(always)]
            |live, object| match live.get(object).map(|it| self.shapes.find(it)) {
                Some((shape, true)) => self.start_at(live, object, shape, Charge::FIELDS),
                _ => Ok(()),
            },
        )?;
        self.start_at_statics(live, true)?;
        for index in 0..live.roots().roots.len() {
            self.make_way(live)?;
            if let Some(target) = live.root(index) {
                self.base = 0;
                self.follow(live, ROOT, target, (Charge::FIELDS, 0, STATICS))?;
                self.pushed_moving = false;
                self.drain(live)?;
            }
        }
        for number in 0.. {
            let Some(mut rest) = self.unclaimed.block(number) else { break };
            self.make_way(live)?;
            while let Some(address) = self.unclaimed.next(&mut rest) {
                // SAFETY: it is one of the set's marked objects.
                self.start_at_unreached(live, unsafe { Handle::of_fixed(address) })?;
            }
        }
        live.each_unmarked(|live, object| match self.claims.is_claimed(object.address()) {
            true => Ok(()),
            false => self.start_at_unreached(live, object),
        })?;
        self.ledger.close(live)?;
        let moved = (live.epoch() > 0).then_some(Caveat::Moved);
        Ok(if self.overflowed { Some(Caveat::TooDeep) } else { moved })
    }

    /// The results, and the tables that are no longer needed.
    pub fn finish(self) -> (Shapes<'a>, Ledger, impl Sized + use<>) {
        (self.shapes, self.ledger, (self.unclaimed, self.claims, self.stack))
    }

    /// An owner has been scanned already.
    fn start_at_unreached(&mut self, live: &mut LiveSet, object: Handle) -> Result<(), Stop> {
        live.advance(1);
        match live.get(object).map(|it| self.shapes.find(it)) {
            Some((shape, false)) => {
                if !self.unclaimed.take(object.address()) {
                    self.claims.claim(object.address());
                }
                self.start_at(live, object, shape, Charge::NOBODY)
            }
            _ => Ok(()),
        }
    }

    fn start_at_statics(&mut self, live: &mut LiveSet, of_jdk: bool) -> Result<(), Stop> {
        for class in self.model.klasses.all() {
            self.make_way(live)?;
            let no_gc = live.no_gc()?;
            if self.shapes.is_jdk(class, no_gc) == of_jdk
                && let Some(mirror) = self.model.klasses.mirror(class, no_gc)
            {
                self.statics = Some((class, self.shapes.statics(class, mirror)));
                self.start_at(live, live.handle(mirror), STATICS, Charge::FIELDS)?;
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

    /// Scans until the stack is empty.
    fn drain(&mut self, live: &mut LiveSet) -> Result<(), Stop> {
        while !self.stack.is_empty() {
            if self.stack.capacity() - self.stack.len() < STACK_ROOM {
                self.grow_stack(live)?;
            }
            self.make_way(live)?;
            let mut followed = 0;
            while followed < TURN && !self.stack.is_empty() {
                followed += 1 + self.scan_top(live)?;
            }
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
            self.unclaimed.forget_lost(live);
            self.epoch = live.epoch();
        }
        Ok(())
    }

    #[inline(always)]
    fn push(&mut self, task: Task) -> Result<(), Stop> {
        if self.stack.len() == self.stack.capacity() {
            self.stack.try_reserve(1).or(Err(Stop::NoMemory))?;
        }
        self.stack.push(task);
        Ok(())
    }

    /// Pops a task and scans it. Returns how many references it has looked at, at the most.
    ///
    /// The usual task is read field by field. It has just been written so, and the processor would
    /// hold up a copy of the whole until those stores are done.
    #[inline(always)]
    fn scan_top(&mut self, live: &LiveSet) -> Result<u32, Stop> {
        let Some(&Task { object, shape, charge, again, .. }) = self.stack.last() else {
            return Ok(0);
        };
        let Some(Shape { links, has_elements: false, thread_local_key: None, .. }) =
            self.shapes.shapes.get(shape as usize)
        else {
            return self.scan_unusual(live);
        };
        self.stack.truncate(self.stack.len() - 1);
        let Some(found) = live.get(object) else { return Ok(0) };
        let task = Task { object, shape, first_element: 0, charge, again };
        self.scan_fields(live, task, (found, links.clone()), charge)
    }

    #[inline(never)]
    fn scan_unusual(&mut self, live: &LiveSet) -> Result<u32, Stop> {
        let Some(task) = self.stack.pop() else { return Ok(0) };
        let Some(shape) = self.shapes.shapes.get(task.shape as usize) else {
            return self.scan_statics(live, task);
        };
        let Some(object) = live.get(task.object) else { return Ok(0) };
        let links = shape.links.clone();
        if shape.has_elements {
            return self.scan_elements(live, task, (object, links.start));
        }
        let local = shape.thread_local_key.and_then(|key| self.thread_local_holder(object, key));
        self.scan_fields(live, task, (object, links), local.unwrap_or(task.charge))
    }

    #[cold]
    fn scan_statics(&mut self, live: &LiveSet, task: Task) -> Result<u32, Stop> {
        let Some((class, links)) = self.statics.clone() else { return Ok(0) };
        let Some(mirror) = self.model.klasses.mirror(class, live.no_gc()?) else { return Ok(0) };
        self.scan_fields(live, task, (mirror, links), task.charge)
    }

    #[inline(always)]
    fn scan_fields<'s>(
        &mut self,
        live: &'s LiveSet,
        task: Task,
        (object, links): (Oop<'s>, Range<u32>),
        charge: Charge,
    ) -> Result<u32, Stop> {
        self.base = self.stack.len();
        for link in links.clone() {
            let offset = self.shapes.links[link as usize].offset as usize;
            // SAFETY: the links of an object's shape are its reference fields.
            if let Some(target) = unsafe { self.model.objects.follow(object, offset) } {
                self.follow(live, link, target, (charge, task.again, task.shape))?;
            }
        }
        self.leave_note(task)?;
        Ok(links.end - links.start)
    }

    fn scan_elements<'s>(
        &mut self,
        live: &'s LiveSet,
        task: Task,
        (array, link): (Oop<'s>, u32),
    ) -> Result<u32, Stop> {
        let objects = &self.model.objects;
        let (length, first) = (objects.length(array) as u32, task.first_element);
        // A fixed slice that is scanned again has left the rest of its array on the stack.
        if length - first > SLICE && (task.again == 0 || !task.object.is_fixed()) {
            self.push(Task { first_element: first + SLICE, ..task })?;
        }
        self.base = self.stack.len();
        let targets = objects.elements(array, first as usize..first as usize + SLICE as usize);
        targets.clone().flatten().for_each(|target| prefetch(target.address()));
        for target in targets.flatten() {
            self.follow(live, link, target, (task.charge, task.again, task.shape))?;
        }
        self.leave_note(task)?;
        Ok(SLICE.min(length - first))
    }

    /// Ends the scan of `task`. If that has pushed moving objects, it is to come again after them.
    #[inline(always)]
    fn leave_note(&mut self, task: Task) -> Result<(), Stop> {
        if self.pushed_moving {
            self.pushed_moving = false;
            if (task.object.is_fixed() || task.shape == STATICS) && task.again < MAX_AGAIN {
                self.stack.try_reserve(1).or(Err(Stop::NoMemory))?;
                self.stack.insert(self.base, Task { again: task.again + 1, ..task });
            }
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
        Some(Charge(*holder))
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
        let address = target.address();
        arch::await_stores(|| !live.is_fixed(address) && !self.claims.is_claimed(address));
        let key = self.model.objects.key(target);
        let Link { last: (last_key, mut edge), claims, .. } = self.shapes.links[link as usize];
        if last_key != key {
            edge = self.change_edge(link, target)?;
        }
        if from_shape == STATICS && link != ROOT {
            self.note_thread_local(edge, target);
        }
        if !(claims && self.unclaimed.take(address)) {
            if claims && !live.is_marked(address) && self.claims.claim(address) {
                return self.claim_unmarked(live, edge, target, (charge, again, from_shape));
            }
            self.ledger.edges[edge as usize].others += u64::from(again == 0);
            return Ok(());
        }
        // SAFETY: it is one of the set's marked objects.
        let object = unsafe { Handle::of_fixed(address) };
        self.claim_fixed(edge, (target, object), charge, from_shape)
    }

    #[cold]
    fn change_edge(&mut self, link: u32, target: Oop) -> Result<u32, Stop> {
        let to = self.shapes.of(target);
        let edge = self.ledger.edge(link, to, &self.shapes.shapes[to as usize])?;
        self.shapes.links[link as usize].last = (self.model.objects.key(target), edge);
        Ok(edge)
    }

    #[cold]
    fn note_thread_local(&mut self, edge: u32, target: Oop) {
        if let Some(id) = self.shapes.thread_local_id(self.ledger.edges[edge as usize].to, target) {
            self.thread_locals.entry(id).or_insert(edge);
        }
    }

    /// That it was still unclaimed shows that no earlier scan got this far.
    #[inline(always)]
    fn claim_fixed(
        &mut self,
        edge: u32,
        (target, object): (Oop, Handle),
        charge: Charge,
        from_shape: u32,
    ) -> Result<(), Stop> {
        let EdgeCount { to, sizing, leads_on, .. } = self.ledger.edges[edge as usize];
        self.claimed += 1;
        self.ledger.charge(edge, charge, self.model.objects.size_by(target, sizing))?;
        // A fixed owner is scanned in its own turn.
        if leads_on {
            let charge = charge.through(edge);
            let task = Task { object, shape: to, first_element: 0, charge, again: 0 };
            self.go_on(task, from_shape)?;
        }
        Ok(())
    }

    #[inline(never)]
    fn claim_unmarked<'s>(
        &mut self,
        live: &'s LiveSet,
        edge: u32,
        target: Oop<'s>,
        (charge, again, from_shape): (Charge, u8, u32),
    ) -> Result<(), Stop> {
        let object = live.handle(target);
        if object.is_fixed() {
            return self.claim_fixed(edge, (target, object), charge, from_shape);
        }
        self.claims.may_move(target.address());
        let to = self.ledger.edges[edge as usize].to;
        let shape = &mut self.shapes.shapes[to as usize];
        let bytes = self.model.objects.size_by(target, shape.sizing);
        // Objects newer than the census cannot be told from its survivors, and must not swell a class.
        if again == 0 && shape.spare.take(bytes) {
            self.ledger.charge(edge, charge, bytes)?;
        } else {
            self.ledger.edges[edge as usize].others += u64::from(again == 0);
        }
        if !shape.links.is_empty() {
            let charge = if shape.is_owner { Charge::FIELDS } else { charge.through(edge) };
            let task = Task { object, shape: to, first_element: 0, charge, again };
            self.pushed_moving |= self.go_on(task, from_shape)?;
        }
        Ok(())
    }

    /// Pushes `task`, unless the stack is too deep.
    #[inline(always)]
    fn go_on(&mut self, task: Task, from_shape: u32) -> Result<bool, Stop> {
        if self.stack.len() >= self.max_stack {
            self.overflowed = true;
            return Ok(false);
        }
        self.push(task)?;
        // Take the next node of a list last, so that the stack does not grow with its length.
        if task.shape == from_shape {
            let top = self.stack.len() - 1;
            self.stack.swap(self.base, top);
        }
        Ok(true)
    }
}
