//! Follows references through objects that are newer than the live set.
//!
//! Older objects may hang from them: the entries of a table that has been resized, or the elements
//! of an array that has been copied. So each becomes a *bridge*, with references and no bytes.
//!
//! The walk is depth first. A young GC moves most bridges, so an object that stays in place and leads
//! to ones that do not leaves a note on the stack beneath them, and is scanned again after them. That
//! finds them in their new places, and also finds what the program has put in their stead meanwhile.

use super::layouts::{Kind, Layouts};
use super::output::Output;
use crate::arch;
use crate::graph::{BRIDGE, ClassId, Encoder, Id};
use crate::hotspot::{ObjectModel, Oop};
use crate::probes::heap::census::spread;
use crate::probes::heap::claims::Claims;
use crate::probes::heap::live_set::{Handle, LiveSet};
use crate::probes::heap::stop::Stop;
use crate::probes::pages::Pages;

/// How often an object is scanned again before the bridges behind it are given up.
const MAX_AGAIN: u8 = 3;
const MAX_STACK: usize = 1 << 16;
/// How many bridges' ids are remembered. A second reference to one that is forgotten is left out.
const REMEMBERED: usize = 1 << 17;
/// A new array of primitives leads nowhere. It is of use only if it may have replaced a large one.
const NOTABLE_BYTES: u64 = 1024;

/// An object, or a slice of an array, whose references are to be written as links.
#[derive(Clone, Copy)]
pub struct Task {
    pub object: Handle,
    pub id: Id,
    pub class: ClassId,
    pub first: u32,
    /// Whether the rest of the array follows.
    pub is_whole: bool,
    /// False if its references to objects of the live set are known already.
    pub is_unknown: bool,
    /// For a mirror that is not fixed, the class that it stands for.
    pub mirrored: Option<ClassId>,
    /// How many scans came before this one.
    pub again: u8,
}

pub struct Bridges<'a> {
    model: &'a ObjectModel,
    stack: Vec<Task>,
    /// The objects that are bridges already, and the epoch for which that holds.
    claims: Claims,
    epoch: u32,
    /// An address and its bridge's id, in the place that the address hashes to.
    ids: Pages<u64>,
    /// How many more there may be. A program can make them faster than they are followed.
    left: u64,
    pub has_given_up: bool,
    /// The stack chunks whose references could only be guessed.
    pub guessed_chunks: u64,
}

impl Task {
    /// For all the references of an object.
    pub fn new(object: Handle, id: Id, class: ClassId) -> Self {
        Self {
            object,
            id,
            class,
            first: 0,
            is_whole: true,
            is_unknown: true,
            mirrored: None,
            again: 0,
        }
    }
}

impl<'a> Bridges<'a> {
    pub fn new(model: &'a ObjectModel, epoch: u32, most: u64) -> Result<Self, Stop> {
        let mut stack = Vec::new();
        stack.try_reserve_exact(MAX_STACK + 2).or(Err(Stop::NoMemory))?;
        Ok(Self {
            model,
            stack,
            claims: Claims::new(&model.objects)?,
            epoch,
            ids: Pages::new(2 * REMEMBERED).ok_or(Stop::NoMemory)?,
            left: most,
            has_given_up: false,
            guessed_chunks: 0,
        })
    }

    /// Makes way, which may void what is known of the bridges that move.
    pub fn make_way(&mut self, live: &mut LiveSet, output: &mut Output) -> Result<(), Stop> {
        output.make_way(live)?;
        if live.epoch() != self.epoch {
            self.claims.forget_moved(live)?;
            self.epoch = live.epoch();
        }
        Ok(())
    }

    /// The id of an object that is not in the live set, and a task for it if it is a new bridge. The
    /// caller must have [made way](Self::make_way) here since it last did so elsewhere.
    pub fn bridge<'o>(
        &mut self,
        (live, object): (&'o LiveSet, Oop<'o>),
        layouts: &mut Layouts,
        encoder: &mut Encoder,
    ) -> Option<(Id, Option<Task>)> {
        let (address, place) =
            (object.address() as u64, 2 * spread(object.address() as u64 >> 3, REMEMBERED));
        if self.claims.is_claimed(object.address()) {
            return (self.ids[place] == address).then(|| (self.ids[place + 1], None));
        }
        arch::await_stores(|| !live.is_paused());
        let class = layouts.of(object, encoder);
        let kind = layouts.all[class as usize].kind;
        let is_leaf = kind != Kind::References && layouts.fields(class) == 0;
        if is_leaf && self.model.objects.size(object) < NOTABLE_BYTES {
            return None;
        } else if self.left == 0 {
            self.has_given_up = true;
            return None;
        }
        self.left -= 1;
        let (id, handle) = (BRIDGE + encoder.totals().bridges, live.lasting_handle(object));
        encoder.object(id, class, layouts.extent(class, object));
        self.claims.claim(object.address());
        if !handle.stays() {
            self.claims.may_move(object.address());
        }
        self.ids[place..place + 2].copy_from_slice(&[address, id]);
        Some((id, (!is_leaf).then(|| Task::new(handle, id, class))))
    }

    /// Writes the links of `task`, and all the bridges behind them.
    pub fn follow(
        &mut self,
        task: Task,
        live: &mut LiveSet,
        (layouts, output): (&mut Layouts, &mut Output),
    ) -> Result<(), Stop> {
        self.stack.push(task);
        let mut targets = Vec::new();
        while let Some(task) = self.stack.pop() {
            self.make_way(live, output)?;
            self.scan(task, live, (layouts, output), &mut targets);
        }
        Ok(())
    }

    /// `targets` is room for the scan.
    fn scan(
        &mut self,
        task: Task,
        live: &LiveSet,
        (layouts, output): (&mut Layouts, &mut Output),
        targets: &mut Vec<(u32, Handle)>,
    ) {
        let Some(object) = live.get(task.object) else { return };
        let mut note = |slot, target| targets.push((slot, live.handle(target)));
        let next = layouts.references((task.class, object), task.first, &mut note);
        let fields = layouts.fields(task.class);
        task.mirrored.inspect(|&class| layouts.statics((class, object), fields, &mut note));
        if layouts.all[task.class as usize].kind == Kind::StackChunk
            && !task.object.is_fixed()
            && task.again == 0
        {
            let is_exact = layouts.each_in_stack((task.class, object), |index, address| {
                live.is_fixed(address)
                    .then(|| output.encoder.link(task.id, fields + index, output.id(address)));
            });
            self.guessed_chunks += u64::from(!is_exact);
        }
        self.stack.extend(next.filter(|_| task.is_whole).map(|first| Task { first, ..task }));

        let (base, mut leads_to_moving) = (self.stack.len(), false);
        for (slot, target) in targets.drain(..).filter_map(|(slot, it)| Some((slot, live.get(it)?)))
        {
            if live.is_member(target) {
                task.is_unknown
                    .then(|| output.encoder.link(task.id, slot, output.id(target.address())));
                continue;
            }
            let is_new = !self.claims.is_claimed(target.address());
            let Some((id, behind)) = self.bridge((live, target), layouts, &mut output.encoder)
            else {
                continue;
            };
            (is_new || task.again == 0).then(|| output.encoder.link(task.id, slot, id));
            let Some(behind) = behind else { continue };
            if self.stack.len() >= MAX_STACK {
                self.has_given_up = true;
                continue;
            }
            leads_to_moving |= !behind.object.stays();
            self.stack.push(behind);
            // Take the next node of a list last, so that the stack does not grow with its length.
            if behind.class == task.class {
                let top = self.stack.len() - 1;
                self.stack.swap(base, top);
            }
        }
        if leads_to_moving && task.object.stays() && task.again < MAX_AGAIN {
            self.stack.insert(
                base,
                Task { again: task.again + 1, is_whole: false, is_unknown: true, ..task },
            );
        }
    }
}
