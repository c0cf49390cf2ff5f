//! The traversal itself: depth first, on a stack of its own.
//!
//! Beside a running application it must pass through young objects, which any young GC moves. So
//! a fixed object that leads to young ones leaves a note on the stack beneath them. After a young GC
//! the young entries are dropped, and each note has its object scanned *again*, which finds them in
//! their new places. That second scan counts no young object, since the first may have.
//!
//! A note that comes to the top has its object scanned again too. The program may have unlinked a
//! young node, such as the head of a queue, before the walk got through it to all that lies behind.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::Scene;
use super::claims::Claims;
use super::ledger::Ledger;
use super::shapes::{ROOT, Shapes};
use crate::hotspot::{Klass, Oop};
use crate::probes::heap::marks::prefetch;
use crate::probes::heap::view::View;
use crate::probes::heap::{NO_MEMORY, Stop};

/// The array elements that are scanned at once.
const SLICE: u32 = 128;
/// How often an object is scanned again before its young descendants are given up.
const MAX_AGAIN: u8 = 3;
const MOVED: &str = "young objects moved during the cycle, so their share is approximate";
const TOO_DEEP: &str = "part of the graph was too deep to follow, so it is unattributed";

/// Who is charged with what a scan claims.
#[derive(Clone, Copy, PartialEq)]
enum Charge {
    /// Each field is a holder of its own.
    Fields,
    Holder(u32),
    Nobody,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    /// To be scanned; it stays in place.
    Fixed,
    /// To be scanned, unless a young GC comes first.
    Moving,
    /// Scanned, and led to moving objects: to be scanned again after them, or after a young GC.
    Note,
}

/// An object, or a slice of an array, on the stack.
#[derive(Clone, Copy)]
struct Task {
    object: Oop,
    /// Its shape, or [`STATICS`].
    shape: u32,
    first_element: u32,
    charge: Charge,
    state: State,
    /// How many scans came before this one.
    again: u8,
}

impl Task {
    /// The scan that this entry calls for, if any.
    #[inline(always)]
    fn due(self) -> Option<Self> {
        match self.state {
            State::Note if self.again == MAX_AGAIN => None,
            State::Note => Some(Self { state: State::Fixed, again: self.again + 1, ..self }),
            _ => Some(self),
        }
    }
}

/// Stands for the static fields of the class in hand, whose mirror is looked up afresh.
const STATICS: u32 = u32::MAX;

pub struct Traversal<'a, S> {
    view: &'a View,
    scene: &'a S,
    shapes: Shapes<'a>,
    ledger: Ledger,
    claims: Claims,
    stack: Vec<Task>,
    max_stack: usize,
    statics: Option<(Klass, Range<u32>)>,
    /// The holder of each `ThreadLocal` that a static field refers to, by its identity.
    thread_locals: FxHashMap<u32, u32>,
    young_gcs: u64,
    /// Where the current scan began to push, and whether it has pushed a moving object.
    base: usize,
    pushed_moving: bool,
    overflowed: bool,
}

impl<'a, S: Scene> Traversal<'a, S> {
    pub fn new(view: &'a View, scene: &'a S) -> Result<Self, Stop> {
        Ok(Self {
            view,
            scene,
            shapes: Shapes::new(view),
            ledger: Ledger::default(),
            claims: Claims::new(&view.objects)?,
            stack: Vec::new(),
            // With the claims' 1.56% of the heap, this keeps the whole under 2%.
            max_stack: (view.objects.heap.len() / 400 / size_of::<Task>()).max(1 << 14),
            statics: None,
            thread_locals: FxHashMap::default(),
            young_gcs: scene.check()?,
            base: 0,
            pushed_moving: false,
            overflowed: false,
        })
    }

    /// Returns why the result is approximate, if it is.
    pub fn run(&mut self) -> Result<Option<&'static str>, Stop> {
        let scene = self.scene;
        self.start_at_statics(false)?;
        scene.each(&mut |object| {
            let shape = self.shape_of(object);
            match self.shapes.shapes[shape as usize].is_owner {
                true => self.start_at(object, shape, Charge::Fields),
                false => Ok(()),
            }
        })?;
        self.start_at_statics(true)?;
        for &address in scene.roots() {
            self.make_way()?;
            if let Some(target) = scene.root(address) {
                self.base = 0;
                self.follow(ROOT, target, (Charge::Fields, 0, STATICS))?;
                self.drain()?;
            }
        }
        scene.each(&mut |object| {
            if self.claims.is_claimed(object.address()) {
                return Ok(());
            }
            let shape = self.shape_of(object);
            if self.shapes.shapes[shape as usize].is_owner {
                return Ok(());
            }
            self.claims.claim(object.address());
            self.start_at(object, shape, Charge::Nobody)
        })?;
        Ok(if self.overflowed { Some(TOO_DEEP) } else { (scene.check()? > 0).then_some(MOVED) })
    }

    pub fn finish(self) -> (Shapes<'a>, Ledger) {
        (self.shapes, self.ledger)
    }

    fn start_at_statics(&mut self, of_jdk: bool) -> Result<(), Stop> {
        for class in self.view.klasses.all() {
            self.make_way()?;
            if self.shapes.is_jdk(class) == of_jdk
                && let Some(mirror) = self.view.klasses.mirror(class)
            {
                self.statics = Some((class, self.shapes.statics(class, mirror)));
                self.start_at(mirror, STATICS, Charge::Fields)?;
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn start_at(&mut self, object: Oop, shape: u32, charge: Charge) -> Result<(), Stop> {
        if shape != STATICS && self.shapes.shapes[shape as usize].links.is_empty() {
            return Ok(());
        }
        self.stack.push(Task {
            object,
            shape,
            first_element: 0,
            charge,
            state: State::Fixed,
            again: 0,
        });
        self.drain()
    }

    fn drain(&mut self) -> Result<(), Stop> {
        while !self.stack.is_empty() {
            self.make_way()?;
            if let Some(task) = self.stack.pop().and_then(Task::due) {
                self.scan(task)?;
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn make_way(&mut self) -> Result<(), Stop> {
        if self.scene.check()? != self.young_gcs { self.recover() } else { Ok(()) }
    }

    #[cold]
    fn recover(&mut self) -> Result<(), Stop> {
        self.claims.forget_moved(self.scene)?;
        self.young_gcs = self.scene.check()?;
        self.stack.retain_mut(|task| {
            task.state != State::Moving && task.due().map(|due| *task = due).is_some()
        });
        Ok(())
    }

    #[inline(always)]
    fn shape_of(&mut self, object: Oop) -> u32 {
        self.shapes.of(object, |klass| self.scene.unfixed(klass))
    }

    #[inline(always)]
    fn scan(&mut self, task: Task) -> Result<(), Stop> {
        let objects = &self.view.objects;
        let (mut object, mut charge) = (task.object, task.charge);
        let (mut links, mut elements) = (0..0, None);
        if let Some(shape) = self.shapes.shapes.get(task.shape as usize) {
            (links, elements) = (shape.links.clone(), shape.elements);
            if let Some(key) = shape.thread_local_key {
                charge = self.thread_local_holder(object, key).unwrap_or(charge);
            }
        } else if let Some((class, statics)) = self.statics.clone()
            && let Some(mirror) = self.view.klasses.mirror(class)
        {
            (object, links) = (mirror, statics);
        }
        self.stack.try_reserve(SLICE as usize + links.len() + 2).or(Err(NO_MEMORY))?;

        let from = (charge, task.again, task.shape);
        self.pushed_moving = false;
        if let Some(elements) = elements {
            let (length, first) = (objects.length(object) as u32, task.first_element);
            // A fixed slice that is scanned again has left the rest of its array on the stack.
            if length - first > SLICE && (task.again == 0 || task.state == State::Moving) {
                self.stack.push(Task { first_element: first + SLICE, ..task });
            }
            self.base = self.stack.len();
            let targets = (first..length.min(first.saturating_add(SLICE))).filter_map(|index| {
                let offset = elements as usize + index as usize * objects.reference_size;
                // SAFETY: an element of a live array.
                unsafe { objects.follow(object.address() + offset) }
            });
            targets.clone().for_each(|target| prefetch(target.address()));
            for target in targets {
                self.follow(links.start, target, from)?;
            }
        } else {
            self.base = self.stack.len();
            for link in links {
                let offset = self.shapes.links[link as usize].offset as usize;
                // SAFETY: a reference field of a live object.
                if let Some(target) = unsafe { objects.follow(object.address() + offset) } {
                    self.follow(link, target, from)?;
                }
            }
        }
        if self.pushed_moving && task.state == State::Fixed {
            self.stack.insert(self.base, Task { state: State::Note, ..task });
        }
        Ok(())
    }

    /// A thread's value of a `ThreadLocal` is charged to the static field that holds that.
    #[cold]
    fn thread_local_holder(&mut self, entry: Oop, key: u32) -> Option<Charge> {
        // SAFETY: the referent of a live reference, which is either cleared or alive.
        let local = unsafe { self.view.objects.follow(entry.address() + key as usize) }?;
        let shape = self.shape_of(local);
        let holder = self.thread_locals.get(&self.shapes.thread_local_id(shape, local)?)?;
        Some(Charge::Holder(*holder))
    }

    /// Counts a reference from a task with that charge, `again` and shape, and claims its target.
    #[inline(always)]
    fn follow(&mut self, link: u32, target: Oop, from: (Charge, u8, u32)) -> Result<(), Stop> {
        let ((charge, again, from_shape), objects) = (from, &self.view.objects);
        let key = objects.key(target);
        let (last_key, mut tie) = self.shapes.links[link as usize].last;
        if last_key != key {
            let to = self.shape_of(target);
            tie = self.ledger.tie(link, to)?;
            self.shapes.links[link as usize].last = (key, tie);
        }
        let to = self.ledger.ties[tie as usize].to;
        if from_shape == STATICS
            && link != ROOT
            && let Some(id) = self.shapes.thread_local_id(to, target)
        {
            self.thread_locals.entry(id).or_insert(tie);
        }

        let claimed =
            self.shapes.links[link as usize].claims && self.claims.claim(target.address());
        let is_fixed = claimed && self.scene.is_fixed(target.address());
        // A fixed object that is still unclaimed shows that no earlier scan got this far.
        self.ledger.ties[tie as usize].references += u64::from(again == 0 || is_fixed);
        if !claimed {
            return Ok(());
        }

        let charge = if charge == Charge::Fields { Charge::Holder(tie) } else { charge };
        let shape = &mut self.shapes.shapes[to as usize];
        let bytes = objects.size_by(target, shape.sizing);
        // Objects newer than the census cannot be told from its survivors, and must not swell a class.
        let spare = !is_fixed && again == 0 && shape.spare.take(bytes);
        if is_fixed || spare {
            let holder = if let Charge::Holder(holder) = charge { Some(holder) } else { None };
            self.ledger.charge(tie, holder, bytes)?;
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
            object: target,
            shape: to,
            first_element: 0,
            charge: if shape.is_owner { Charge::Fields } else { charge },
            state: if is_fixed { State::Fixed } else { State::Moving },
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
