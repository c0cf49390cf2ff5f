//! Writes objects, and writes their references again where the program has changed them.

use super::blocks::{Blocks, checksum};
use super::frozen::Frozen;
use super::layouts::{Kind, Layouts, SLICE};
use super::output::Output;
use super::unmarked::{Task, Unmarked, moves};
use crate::graph::{ClassId, Id, Part, Reading, Value};
use crate::hotspot::{ObjectModel, Oop, Strings};
use crate::probes::heap::bits::Bits;
use crate::probes::heap::cards::{CARD, Cards};
use crate::probes::heap::live_set::{Handle, LiveSet};
use crate::probes::heap::stop::Stop;

/// The work for one object in the first scan, against 1 in a search for changes.
pub const WRITING: u64 = 3;

/// The two sorts of objects that stay in place. Each has blocks of its own.
#[derive(Clone, Copy, PartialEq)]
pub enum Sort {
    Fixed,
    /// Those without a mark that have been found, and stay.
    Adopted,
}

/// What a round writes.
#[derive(Clone, Copy, PartialEq)]
pub enum Pass {
    /// Only what stays in place. It goes through the objects that move to find more of that.
    Rehearsal,
    Final,
    Aftermath,
    /// An aftermath that has just which parts have changed, as if their slots were all null.
    RootAddresses,
}

pub struct Scanner<'a> {
    model: &'a ObjectModel,
    strings: Strings,
    pub output: Output<'a>,
    pub layouts: Layouts<'a>,
    pub unmarked: Unmarked,
    /// By [`Sort`].
    blocks: [Blocks; 2],
    /// The blocks that have adopted parts.
    adopted_blocks: Bits,
    pub pass: Pass,
    /// The sum of the checksums of all that the round has read.
    pub digest: u64,
    /// Room for where the parts of a block start, for those parts with the ends of their values, and
    /// for the values.
    starts: Vec<(Handle, u32)>,
    parts: Vec<(Part, usize)>,
    values: Vec<Value>,
}

/// What came of reading references.
struct Read {
    sum: u32,
    /// Whether any leads to an object that moves.
    has_moving: bool,
    /// The next slice of an array.
    next: Option<u32>,
}

impl<'a> Scanner<'a> {
    pub fn new(
        model: &'a ObjectModel,
        live: &LiveSet,
        (output, layouts): (Output<'a>, Layouts<'a>),
    ) -> Result<Self, Stop> {
        let blocks = [Blocks::new(&model.objects)?, Blocks::new(&model.objects)?];
        Ok(Self {
            model,
            strings: Strings::default(),
            output,
            layouts,
            unmarked: Unmarked::new(&model.objects, live.epoch())?,
            adopted_blocks: Bits::new(blocks[0].count())?,
            blocks,
            pass: Pass::Final,
            digest: 0,
            starts: Vec::new(),
            parts: Vec::new(),
            values: Vec::new(),
        })
    }

    /// How many blocks are in the set that `which` chooses.
    pub fn count(&self, which: fn(&Blocks) -> &Bits) -> u32 {
        self.blocks.iter().map(|it| which(it).count()).sum::<usize>().try_into().unwrap_or(u32::MAX)
    }

    pub fn blocks(&self, sort: Sort) -> &Blocks {
        &self.blocks[sort as usize]
    }

    /// Makes way, and forgets the objects that a young GC has moved meanwhile.
    #[inline(always)]
    pub fn make_way(&mut self, live: &mut LiveSet) -> Result<(), Stop> {
        self.output.make_way(live)?;
        if self.unmarked.is_outdated(live) { self.unmarked.forget_moving(live) } else { Ok(()) }
    }

    /// The id of any object. The caller must have [made way](Self::make_way) here since it last did so
    /// elsewhere.
    #[inline(always)]
    pub fn id<'o>(&mut self, live: &'o LiveSet, object: Oop<'o>) -> Id {
        match live.is_member(object) {
            true => self.output.id(object.address()),
            false => self.unmarked.id(live, object),
        }
    }

    /// Starts the record of an object.
    #[inline(always)]
    fn begin(&mut self, id: Id, (class, object): (ClassId, Oop)) {
        let encoder = &mut self.output.encoder;
        if let Some(labelling) = &mut self.layouts.all[class as usize].labelling {
            // SAFETY: it is the labelling of the object's class.
            unsafe { labelling.write((self.model, &self.strings), (id, object), encoder) };
        }
        encoder.object(id, class, self.layouts.extent(class, object));
    }

    /// The first scan, for one object. A reference to an unmarked object is left for a round to write.
    #[inline(always)]
    pub fn write_fixed(&mut self, live: &mut LiveSet, handle: Handle) -> Result<(), Stop> {
        live.advance(WRITING);
        let Some(object) = live.get(handle) else { return self.write_lost(live, handle) };
        let (address, class) =
            (handle.address(), self.layouts.of(object, &mut self.output.encoder));
        let kind = self.layouts.all[class as usize].kind;
        if kind == Kind::Filler {
            return Ok(());
        }
        self.begin(self.output.id(address), (class, object));
        if kind == Kind::Primitives {
            return self.read_fixed_elements(live, (class, handle));
        }
        self.layouts.read_longs(self.output.id(address), (class, object), 0);
        let (mut next, is_paused) = (Some(0), live.is_paused());
        while let Some((first, object)) = next.zip(live.get(handle)) {
            let (output, mut sum, mut is_whole) = (&mut self.output, 0u32, true);
            next = self.layouts.references(live, (class, object), first, |slot, target| {
                match live.is_member(target) {
                    true => output.encoder.reference(slot, output.id(target.address())),
                    false => is_whole = false,
                }
                sum = sum.wrapping_add(checksum(address, slot, target.address()));
            });
            let blocks = &mut self.blocks[Sort::Fixed as usize];
            blocks.pass(address, first);
            if !is_whole {
                blocks.mark_hot(blocks.of(address, first));
            } else if !is_paused {
                blocks.add(blocks.of(address, first), sum);
            }
            self.output.make_way(live)?;
        }
        Ok(())
    }

    /// Notes the addresses in an array of primitives, if it is a `long[]`.
    #[inline(always)]
    fn read_fixed_elements(
        &mut self,
        live: &mut LiveSet,
        (class, handle): (ClassId, Handle),
    ) -> Result<(), Stop> {
        let (id, mut next) = (self.output.id(handle.address()), Some(0));
        while let Some((first, array)) = next.zip(live.get(handle)) {
            let place = (handle.address(), self.model.objects.length(array));
            next = match first == 0 && live.is_paused() && self.layouts.postpone(id, class, place) {
                true => None,
                false => self.layouts.read_longs(id, (class, array), first),
            };
            self.output.make_way(live)?;
        }
        Ok(())
    }

    /// Objects that were written earlier may refer to it. What it referred to is no longer known.
    #[cold]
    fn write_lost(&mut self, live: &LiveSet, handle: Handle) -> Result<(), Stop> {
        if let Some(lost) = live.lost(handle) {
            let class = self.layouts.number(lost.klass, live.no_gc()?, &mut self.output.encoder);
            self.output.encoder.object(self.output.id(lost.address), class, lost.length as u64);
        }
        Ok(())
    }

    /// The class of `object`, unless it can have no references.
    #[inline(always)]
    fn class_with_slots(&mut self, object: Oop) -> Option<ClassId> {
        let class = self.layouts.of(object, &mut self.output.encoder);
        let kind = self.layouts.all[class as usize].kind;
        (!matches!(kind, Kind::Primitives | Kind::Filler)).then_some(class)
    }

    /// Adds the checksum of a part to `sum`, and returns where the next slice starts.
    #[inline(always)]
    fn sum(&self, live: &LiveSet, of: (ClassId, Oop), first: u32, sum: &mut u32) -> Option<u32> {
        self.layouts.references(live, of, first, |slot, target| {
            *sum = sum.wrapping_add(checksum(of.1.address(), slot, target.address()))
        })
    }

    /// Appends the references of a part of the object at `address` to `values`.
    #[inline(always)]
    fn read<'o>(
        &mut self,
        live: &'o LiveSet,
        of: (ClassId, Oop<'o>),
        (address, first): (usize, u32),
    ) -> Read {
        let Self { layouts, output, unmarked, values, .. } = self;
        let (mut sum, mut has_moving) = (0u32, false);
        let next = layouts.references(
            live,
            of,
            first,
            #[inline(always)]
            |slot, target| {
                let to = match live.is_member(target) {
                    true => output.id(target.address()),
                    false => unmarked.id(live, target),
                };
                values.push(Value { slot, to });
                has_moving |= moves(to);
                sum = sum.wrapping_add(checksum(address, slot, target.address()));
            },
        );
        Read { sum, has_moving, next }
    }

    fn part(&self, holder: Id, class: ClassId, first: u32) -> Part {
        let is_array = self.layouts.all[class as usize].kind == Kind::References;
        Part { holder, first, slots: if is_array { SLICE } else { 0 } }
    }

    /// Leaves a task to `frozen`, if it can be done just as well after the pause.
    #[inline]
    pub fn puts_off(&mut self, live: &LiveSet, task: Task, frozen: &mut Frozen) -> bool {
        live.get(task.object).filter(|_| task.slice.is_none()).is_some_and(|object| {
            let class = self.layouts.of(object, &mut self.output.encoder);
            !self.layouts.all[class as usize].needs_address() && frozen.put_off(live, object)
        })
    }

    /// Writes an unmarked object or a slice of it, unless a young GC has moved it. Returns whether it has read slots
    /// that are not `frozen`.
    ///
    /// # Safety
    /// If that is given, the object must have existed in its pause.
    #[inline(always)]
    pub unsafe fn write_task(
        &mut self,
        live: &LiveSet,
        task: Task,
        frozen: Option<&Frozen>,
    ) -> bool {
        let Some(object) = live.get(task.object) else { return false };
        let (class, first) =
            (self.layouts.of(object, &mut self.output.encoder), task.slice.unwrap_or(0));
        let is_written = self.pass != Pass::Rehearsal || !moves(task.id);
        let waiting = self.unmarked.tasks.waiting();
        if is_written && let Some(next) = self.layouts.read_longs(task.id, (class, object), first) {
            self.unmarked.tasks.go_on_with(Task { slice: Some(next), ..task }, waiting);
        }
        let layout = &self.layouts.all[class as usize];
        if task.slice.is_some() && layout.kind == Kind::Primitives {
            return false;
        }
        // SAFETY: the caller's contract. Of such an object `read` takes only the header and the slots, and it does so at once.
        let frozen = frozen
            .filter(|_| !layout.needs_address())
            .and_then(|it| unsafe { it.of(live, object) });
        let is_from_heap = frozen.is_none() && layout.has_slots();
        self.values.clear();
        let Read { sum, has_moving, next } =
            self.read(live, (class, frozen.unwrap_or(object)), (object.address(), first));
        if is_written && task.slice.is_none() {
            self.begin(task.id, (class, object));
            self.values.iter().for_each(|it| self.output.encoder.reference(it.slot, it.to));
        } else if is_written && !self.values.is_empty() {
            let part = self.part(task.id, class, first);
            self.output.encoder.part(Reading::Revision, part, &self.values);
        }
        next.inspect(|_| self.unmarked.tasks.go_on_with(Task { slice: next, ..task }, waiting));
        if moves(task.id) || has_moving {
            self.digest = self.digest.wrapping_add(sum.into());
        }
        if !moves(task.id) {
            let (blocks, address) = (&mut self.blocks[Sort::Adopted as usize], object.address());
            let block = blocks.of(address, first);
            if first > 0 {
                blocks.note_slice(address, first);
            }
            blocks.add(block, sum);
            if has_moving {
                blocks.mark_hot(block);
            }
            self.adopted_blocks.add(block);
        }
        is_from_heap
    }

    /// Lists the parts of a hot or adopted block in `starts`.
    fn list(&mut self, live: &LiveSet, sort: Sort, block: usize) {
        let (blocks, starts) = (&self.blocks[sort as usize], &mut self.starts);
        starts.clear();
        // SAFETY: a slice is noted in the blocks of its array's sort.
        starts.extend(blocks.slice_in(block).map(|(address, first)| unsafe {
            match sort {
                Sort::Fixed => (Handle::of_fixed(address), first),
                Sort::Adopted => (Handle::of_staying(address, live), first),
            }
        }));
        let (addresses, add) = (blocks.addresses(block), |handle| starts.push((handle, 0)));
        match sort {
            Sort::Fixed => live.each_in(addresses, add),
            Sort::Adopted => self.unmarked.each_in(addresses.start, live, add),
        }
    }

    /// The checksum that the parts in `starts` have now.
    fn sum_of_listed(&mut self, live: &LiveSet) -> u32 {
        let mut sum = 0;
        for index in 0..self.starts.len() {
            let (handle, first) = self.starts[index];
            let Some(object) = live.get(handle) else { continue };
            let Some(class) = self.class_with_slots(object) else { continue };
            self.sum(live, (class, object), first, &mut sum);
        }
        sum
    }

    /// Writes the parts of a hot block again, if they have changed or refer to objects that move.
    pub fn refresh(&mut self, live: &LiveSet, sort: Sort, block: usize) {
        self.list(live, sort, block);
        if !self.blocks(sort).is_stale(block) {
            let sum = self.sum_of_listed(live);
            if self.blocks(sort).has(block, sum) {
                self.digest = self.digest.wrapping_add(sum.into());
                return;
            }
        }
        self.parts.clear();
        self.values.clear();
        let (mut sum, mut has_moving) = (0u32, false);
        for index in 0..self.starts.len() {
            let (handle, first) = self.starts[index];
            let Some(object) = live.get(handle) else { continue };
            let Some(class) = self.class_with_slots(object) else { continue };
            if self.pass != Pass::RootAddresses {
                let read = self.read(live, (class, object), (object.address(), first));
                (sum, has_moving) = (sum.wrapping_add(read.sum), has_moving | read.has_moving);
            }
            let holder = self.id(live, object);
            self.parts.push((self.part(holder, class, first), self.values.len()));
        }
        self.digest = self.digest.wrapping_add(sum.into());
        let blocks = &mut self.blocks[sort as usize];
        blocks.set(block, sum);
        if has_moving {
            blocks.mark_hot(block);
        }
        let reading = match self.pass {
            Pass::Rehearsal if has_moving => return,
            Pass::Aftermath | Pass::RootAddresses => Reading::Aftermath,
            _ => Reading::Revision,
        };
        let mut start = 0;
        for &(part, end) in &self.parts {
            self.output.encoder.part(reading, part, &self.values[start..end]);
            start = end;
        }
    }

    /// Makes each block hot that may have changed, by the program's stores to the card at `card`.
    pub fn suspect_card(&mut self, live: &LiveSet, cards: &Cards, card: usize) {
        let [fixed, adopted] = &mut self.blocks;
        let (objects, last) = (&self.model.objects, fixed.of(card, 0));
        let bytes = SLICE as usize * objects.reference_size;
        let earlier = last.saturating_sub(bytes / CARD + 1)..=last;
        earlier.filter(|&it| self.adopted_blocks.has(it)).for_each(|it| adopted.hot.add(it));

        // The object that reaches into a block, with where its elements start if it is an array.
        let overlap = |address| {
            // SAFETY: that is a marked object.
            let object = live.get(unsafe { Handle::of_fixed(cards.overlap(address)?) })?;
            Some((object, objects.reference_elements(objects.klass(object))))
        };
        let first = overlap(card).map_or(last, |(object, header)| {
            let slices = header.map_or(0, |it| card.saturating_sub(object.address() + it) / bytes);
            fixed.of(object.address(), slices as u32 * SLICE)
        });
        for block in first..=last {
            let start = fixed.addresses(block).start;
            if !fixed.hot.has(block)
                && let Some((array, Some(_))) = overlap(start)
            {
                let slice = (start - array.address()).div_ceil(bytes) as u32 * SLICE;
                if fixed.of(array.address(), slice) == block
                    && (slice as usize) < objects.length(array)
                {
                    fixed.note_slice(array.address(), slice);
                }
            }
            fixed.hot.add(block);
        }
    }

    /// Makes each block hot that has changed since it was written, and returns how many those are.
    pub fn search(&mut self, live: &mut LiveSet) -> Result<u64, Stop> {
        self.blocks.iter_mut().for_each(|blocks| while blocks.changed.clear_some() {});
        let (mut block, mut sum, mut changed) = (0, 0, 0);
        live.each(|live, handle| {
            live.advance(1);
            let Some(class) = live.get(handle).and_then(|it| self.class_with_slots(it)) else {
                return Ok(());
            };
            let mut next = Some(0);
            while let Some(first) = next {
                let blocks = &mut self.blocks[Sort::Fixed as usize];
                let own = blocks.of(handle.address(), first);
                if own != block {
                    changed += u64::from(blocks.compare(block, sum));
                    (block, sum) = (own, 0);
                    live.make_way()?;
                }
                blocks.pass(handle.address(), first);
                let Some(object) = live.get(handle) else { break };
                next = self.sum(live, (class, object), first, &mut sum);
            }
            Ok(())
        })?;
        changed += u64::from(self.blocks[Sort::Fixed as usize].compare(block, sum));
        let mut cursor = self.adopted_blocks.cursor();
        while let Some(block) = self.adopted_blocks.next(&mut cursor) {
            live.make_way()?;
            self.list(live, Sort::Adopted, block);
            let sum = self.sum_of_listed(live);
            changed += u64::from(self.blocks[Sort::Adopted as usize].compare(block, sum));
        }
        Ok(changed)
    }
}
