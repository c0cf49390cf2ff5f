//! Writes the classes, the roots and the objects of a live set.
//!
//! Objects are written in the order of their addresses, which needs no traversal. Beside a running
//! program one scan would not do: a reference may move from a place that is yet to be read to one
//! that has been. So the first scan keeps a checksum of the references in each block of the heap, and
//! a second writes them again where that has changed. The graph has the references of both.

use super::bridges::{Bridges, Task};
use super::layouts::{Kind, Layouts};
use super::output::Output;
use crate::graph::{ClassId, Id, Root, Thread};
use crate::hotspot::{Klass, ObjectModel, Oop, Strings};
use crate::probes::heap::live_set::{Handle, LiveSet};
use crate::probes::heap::stop::Stop;
use crate::probes::pages::Pages;

/// The logarithm of the bytes in a block. Its checksum has 4.
const BLOCK_SHIFT: u32 = 9;
/// The work for one object in the first scan, against 1 in the second.
pub const WRITING: u64 = 2;
/// The bridges that there may be besides one for every two objects.
const SPARE_BRIDGES: u64 = 1 << 19;
/// How often a class's static fields are followed, if its mirror keeps moving meanwhile.
const MIRROR_ATTEMPTS: usize = 4;

pub struct Writer<'a> {
    model: &'a ObjectModel,
    strings: Strings,
    pub output: Output<'a>,
    layouts: Layouts<'a>,
    pub bridges: Bridges<'a>,
    checksums: Pages<u32>,
    /// Whether a young GC has moved what a root pointed at before that was followed.
    pub has_lost_roots: bool,
}

/// An object, or a slice of an array, as the second scan finds it.
struct Rescanned {
    task: Task,
    has_newer: bool,
}

#[inline(always)]
fn checksum(slot: u32, id: Id) -> u32 {
    ((id ^ u64::from(slot) << 40).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32 | 1
}

impl<'a> Writer<'a> {
    pub fn new(
        model: &'a ObjectModel,
        live: &LiveSet,
        output: Output<'a>,
        layouts: Layouts<'a>,
        objects: u64,
    ) -> Result<Self, Stop> {
        let blocks =
            if live.is_paused() { 0 } else { (model.objects.heap.len() >> BLOCK_SHIFT) + 1 };
        Ok(Self {
            model,
            strings: Strings::default(),
            output,
            layouts,
            bridges: Bridges::new(model, live.epoch(), objects / 2 + SPARE_BRIDGES)?,
            checksums: Pages::new(blocks).ok_or(Stop::NoMemory)?,
            has_lost_roots: false,
        })
    }

    pub fn run(&mut self, live: &mut LiveSet) -> Result<(), Stop> {
        // Those that point at young objects hold only until the next young GC.
        for task in self.write_roots(live)? {
            self.bridges.follow(task, live, (&mut self.layouts, &mut self.output))?;
            self.has_lost_roots |= live.get(task.object).is_none();
        }
        for klass in self.model.klasses.all() {
            self.write_class(live, klass)?;
        }
        for array in live.loose_arrays() {
            let class = self.layouts.number(array.klass, live.no_gc()?, &mut self.output.encoder);
            self.output.encoder.object(self.output.id(array.address), class, array.length as u64);
        }
        self.write_samples(live)?;
        live.each(|live, object| self.write_object(live, object))?;
        if !live.is_paused() {
            self.write_changes(live)?;
        }
        // Some were loaded meanwhile, or have instances in the CDS archive and are not loaded at all.
        let mut class = 0;
        while let Some(layout) = self.layouts.all.get(class) {
            self.write_class(live, layout.klass)?;
            class += 1;
        }
        Ok(())
    }

    pub fn finish(self) -> Result<(), Stop> {
        self.output.finish()
    }

    /// Returns the tasks for the bridges among their targets.
    fn write_roots(&mut self, live: &mut LiveSet) -> Result<Vec<Task>, Stop> {
        let (roots, mut tasks) = (live.roots(), Vec::new());
        let fixed_id = |live: &LiveSet, output: &Output, address| {
            live.is_fixed(address).then(|| output.id(address))
        };
        for (number, &address) in (0..).zip(&roots.threads).filter(|it| *it.1 != 0) {
            let object = fixed_id(live, &self.output, address).unwrap_or(0);
            self.output.encoder.thread(&Thread { number, name: String::new(), object });
        }
        for (index, root) in roots.roots.iter().enumerate() {
            self.bridges.make_way(live, &mut self.output)?;
            let object = match live.root(index) {
                _ if live.loose_array(root.target).is_some() => Some(self.output.id(root.target)),
                Some(target) => self.id_of(live, target).map(|(id, task)| {
                    tasks.extend(task);
                    id
                }),
                None => {
                    self.has_lost_roots = true;
                    None
                }
            };
            let (kind, thread) = (root.kind, root.thread);
            let method = root.method.map(|index| roots.methods[index as usize].clone());
            object.inspect(|&object| {
                self.output.encoder.root(&Root { object, kind, thread, method })
            });
        }
        Ok(tasks)
    }

    /// A weak handle is cleared only at the end of marking, so some samples are of dead objects.
    fn write_samples(&mut self, live: &mut LiveSet) -> Result<(), Stop> {
        let Some(samples) = &live.roots().samples else { return Ok(()) };
        let mut writer = samples.writer(&mut self.output.encoder);
        for (address, sample) in samples.iter() {
            if live.is_fixed(address) || live.loose_array(address).is_some() {
                writer.write(self.output.id(address), sample, &mut self.output.encoder);
            }
            self.output.make_way(live)?;
        }
        Ok(())
    }

    /// The id of any object, and a task if it has just become a bridge.
    fn id_of<'o>(&mut self, live: &'o LiveSet, object: Oop<'o>) -> Option<(Id, Option<Task>)> {
        match live.is_member(object) {
            true => Some((self.output.id(object.address()), None)),
            false => {
                self.bridges.bridge((live, object), &mut self.layouts, &mut self.output.encoder)
            }
        }
    }

    fn write_class(&mut self, live: &mut LiveSet, klass: Klass) -> Result<(), Stop> {
        self.bridges.make_way(live, &mut self.output)?;
        let (klasses, no_gc) = (&self.model.klasses, live.no_gc()?);
        let class = self.layouts.number(klass, no_gc, &mut self.output.encoder);
        if self.layouts.is_described(class) {
            return Ok(());
        }
        let mirror = klasses.loader_data(klass).and_then(|_| klasses.mirror(klass, no_gc));
        let [own, loader] = [mirror, klasses.loader(klass, no_gc)].map(|it| self.id_of(live, it?));
        let ids = [own, loader].map(|it| it.map_or(0, |(id, _)| id));
        self.layouts.describe(class, ids, no_gc, &mut self.output.encoder);
        let is_fixed = mirror.is_some_and(|mirror| live.is_fixed(mirror.address()));
        self.layouts.mirrors.extend(mirror.filter(|_| is_fixed).map(|it| (it.address(), class)));

        if let Some((_, Some(task))) = loader {
            self.bridges.follow(task, live, (&mut self.layouts, &mut self.output))?;
        }
        for again in (0..MIRROR_ATTEMPTS as u8).filter(|_| ids[0] != 0 && !is_fixed) {
            let (Some(mirror), epoch) = (klasses.mirror(klass, live.no_gc()?), live.epoch()) else {
                break;
            };
            let of_mirrors = self.layouts.of(mirror, &mut self.output.encoder);
            let task = Task::new(live.lasting_handle(mirror), ids[0], of_mirrors);
            let task = Task { mirrored: Some(class), again, ..task };
            self.bridges.follow(task, live, (&mut self.layouts, &mut self.output))?;
            if live.epoch() == epoch {
                break;
            }
        }
        Ok(())
    }

    /// The block of an object, or of the slice of an array from `first`.
    #[inline(always)]
    fn block(&self, object: Handle, first: u32) -> usize {
        let objects = &self.model.objects;
        (object.address() + first as usize * objects.reference_size - objects.heap.start)
            >> BLOCK_SHIFT
    }

    /// The first scan.
    #[inline(always)]
    fn write_object(&mut self, live: &mut LiveSet, handle: Handle) -> Result<(), Stop> {
        live.advance(WRITING);
        let Some(object) = live.get(handle) else { return self.write_lost(live, handle) };
        let (id, encoder) = (self.output.id(object.address()), &mut self.output.encoder);
        let class = self.layouts.of(object, encoder);
        let layout = &mut self.layouts.all[class as usize];
        let kind = layout.kind;
        if kind == Kind::Filler {
            return Ok(());
        } else if let Some(labelling) = &mut layout.labelling {
            // SAFETY: it is the labelling of the object's class.
            unsafe { labelling.write((self.model, &self.strings), (id, object), encoder) };
        }
        encoder.object(id, class, self.layouts.extent(class, object));
        if kind == Kind::Primitives {
            return self.output.make_way(live);
        }
        let mut next = Some(0);
        while let Some((first, object)) = next.zip(live.get(handle)) {
            let (output, mut sum) = (&mut self.output, 0u32);
            next = self.layouts.references((class, object), first, |slot, target| {
                if live.is_member(target) {
                    let id = output.id(target.address());
                    output.encoder.reference(slot, id);
                    sum = sum.wrapping_add(checksum(slot, id));
                }
            });
            if kind == Kind::StackChunk {
                self.write_stack(live, class, object);
            }
            let block = self.block(handle, first);
            if let Some(kept) = self.checksums.get_mut(block).filter(|_| sum != 0) {
                *kept = kept.wrapping_add(sum);
            }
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

    #[cold]
    fn write_stack(&mut self, live: &LiveSet, class: ClassId, chunk: Oop) {
        let (output, first) = (&mut self.output, self.layouts.fields(class));
        let is_exact = self.layouts.each_in_stack((class, chunk), |index, address| {
            if live.is_fixed(address) || live.loose_array(address).is_some() {
                output.encoder.reference(first + index, output.id(address));
            }
        });
        self.bridges.guessed_chunks += u64::from(!is_exact);
    }

    /// The second scan.
    fn write_changes(&mut self, live: &mut LiveSet) -> Result<(), Stop> {
        let (mut block, mut sum, mut contents) = (0, 0u32, Vec::<Rescanned>::new());
        live.each(|live, handle| {
            live.advance(1);
            let Some(object) = live.get(handle) else { return Ok(()) };
            let (id, class) = (
                self.output.id(object.address()),
                self.layouts.of(object, &mut self.output.encoder),
            );
            let kind = self.layouts.all[class as usize].kind;
            let mut next = (!matches!(kind, Kind::Primitives | Kind::Filler)).then_some(0);
            while let Some(first) = next {
                if self.block(handle, first) != block {
                    self.close_block(live, block, std::mem::take(&mut sum), &mut contents)?;
                    block = self.block(handle, first);
                }
                let (Some(object), mut has_newer) = (live.get(handle), false) else { break };
                next = self.layouts.references((class, object), first, |slot, target| {
                    match live.is_member(target) {
                        true => {
                            sum = sum.wrapping_add(checksum(slot, self.output.id(target.address())))
                        }
                        false => has_newer = true,
                    }
                });
                let task = Task { first, is_whole: false, ..Task::new(handle, id, class) };
                contents.push(Rescanned { task, has_newer });
            }
            Ok(())
        })?;
        self.close_block(live, block, sum, &mut contents)
    }

    /// Writes what is new in a block whose references to the live set now come to `sum`.
    #[inline(always)]
    fn close_block(
        &mut self,
        live: &mut LiveSet,
        block: usize,
        sum: u32,
        contents: &mut Vec<Rescanned>,
    ) -> Result<(), Stop> {
        let is_unknown = self.checksums[block] != sum;
        for Rescanned { task, .. } in contents.drain(..).filter(|it| is_unknown || it.has_newer) {
            self.bridges.follow(
                Task { is_unknown, ..task },
                live,
                (&mut self.layouts, &mut self.output),
            )?;
        }
        live.make_way()
    }
}
