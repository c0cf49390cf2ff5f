//! The objects that classes stand on: their mirrors, their loaders, and what the VM keeps for those.

use rustc_hash::{FxHashMap, FxHashSet};

use super::scanner::Scanner;
use super::unmarked::moves;
use crate::graph::{ClassId, Id, Link, Root, RootKind};
use crate::hotspot::{ObjectModel, Slot, Slots};
use crate::probes::heap::live_set::LiveSet;
use crate::probes::heap::stop::Stop;

/// The handles that are read in one step.
const HANDLES_AT_ONCE: usize = 128;

pub struct Classes<'a> {
    model: &'a ObjectModel,
    slots: Option<&'a Slots>,
    /// By class.
    ids: Vec<Ids>,
    loaders: Vec<LoaderData>,
    /// Their indexes, by their addresses.
    by_address: FxHashMap<usize, usize>,
    /// Where their handles lie. A collector shows those as it shows roots.
    handle_slots: FxHashSet<usize>,
    /// The slots that are yet to be read, of the loader that the round is at.
    found: Vec<Slot>,
    /// How many classes and how many loaders' data the round has been through.
    done: [usize; 2],
    described: usize,
}

#[derive(Clone, Copy, Default)]
struct Ids {
    mirror: Id,
    loader: Id,
    constants: Id,
}

/// What the VM has for a loader, or for a class that can be unloaded on its own.
struct LoaderData {
    address: usize,
    /// One of its classes, and whether that is such a class.
    class: usize,
    is_hidden: bool,
    /// `None` until they have been read.
    handles: Option<Vec<Id>>,
}

impl<'a> Classes<'a> {
    pub fn new(model: &'a ObjectModel, slots: Option<&'a Slots>) -> Self {
        let (ids, loaders, by_address, handle_slots, found, done, described) = Default::default();
        Self { model, slots, ids, loaders, by_address, handle_slots, found, done, described }
    }

    /// Numbers each loaded class, so that its mirror is written with its static fields.
    pub fn number_all(&self, scanner: &mut Scanner, live: &mut LiveSet) -> Result<(), Stop> {
        self.model.klasses.all().try_for_each(|klass| {
            scanner.output.make_way(live)?;
            scanner.layouts.number(klass, live.no_gc()?, &mut scanner.output.encoder);
            Ok(())
        })
    }

    pub fn start_round(&mut self) {
        self.done = [0; 2];
        if !std::mem::take(&mut self.found).is_empty() {
            self.forget_handles();
        }
    }

    /// Has the next round read all handles again, and not only those of loaders with objects that move.
    pub fn forget_handles(&mut self) {
        self.loaders.iter_mut().for_each(|it| it.handles = None);
    }

    /// Finds the ids of one more class or loader that is new, or has objects that move. False if there is none.
    pub fn step(&mut self, scanner: &mut Scanner, live: &LiveSet) -> Result<bool, Stop> {
        if !self.found.is_empty() {
            return self.read_handles(self.done[1] - 1, scanner, live).map(|()| true);
        }
        let is_final = |ids: &&Ids| ![ids.mirror, ids.loader, ids.constants].into_iter().any(moves);
        self.done[0] += self.ids[self.done[0]..].iter().take_while(is_final).count();
        if self.done[0] < scanner.layouts.all.len() {
            self.done[0] += 1;
            return self.read_class(self.done[0] - 1, scanner, live).map(|()| true);
        }
        let is_final =
            |it: &&LoaderData| it.handles.as_ref().is_some_and(|it| !it.iter().copied().any(moves));
        self.done[1] += self.loaders[self.done[1]..].iter().take_while(is_final).count();
        if self.done[1] < self.loaders.len() {
            let LoaderData { address, handles, .. } = &mut self.loaders[self.done[1]];
            (*handles, self.done[1]) = (Some(Vec::new()), self.done[1] + 1);
            live.no_gc()?;
            // SAFETY: it is the data of a loaded class, and the live set keeps safepoints as they are.
            let is_whole =
                self.slots.is_none_or(|it| unsafe { it.of_loader(*address, &mut self.found) });
            return if is_whole { Ok(true) } else { Err(Stop::NoMemory) };
        }
        Ok(false)
    }

    fn read_class(
        &mut self,
        class: usize,
        scanner: &mut Scanner,
        live: &LiveSet,
    ) -> Result<(), Stop> {
        let (model, no_gc) = (self.model, live.no_gc()?);
        let (klasses, klass) = (&model.klasses, scanner.layouts.all[class].klass);
        let data = klasses.loader_data(klass);
        let mirror = data.and_then(|_| klasses.mirror(klass, no_gc));
        let [mirror, loader, constants] =
            [mirror, klasses.loader(klass, no_gc), model.constants(klass, no_gc)]
                .map(|object| object.map_or(0, |object| scanner.id(live, object)));
        self.ids.resize(self.ids.len().max(class + 1), Ids::default());
        self.ids[class] = Ids { mirror, loader, constants };
        if let Some(address) = data.filter(|_| !model.objects.is_array(klass)) {
            self.by_address.entry(address).or_insert_with(|| {
                let is_hidden = model.is_hidden(klass, no_gc);
                self.loaders.push(LoaderData { address, class, is_hidden, handles: None });
                self.loaders.len() - 1
            });
        }
        Ok(())
    }

    fn read_handles(
        &mut self,
        index: usize,
        scanner: &mut Scanner,
        live: &LiveSet,
    ) -> Result<(), Stop> {
        let (handles, no_gc) = (self.loaders[index].handles.get_or_insert_default(), live.no_gc()?);
        for Slot { address, .. } in
            self.found.drain(self.found.len().saturating_sub(HANDLES_AT_ONCE)..)
        {
            self.handle_slots.insert(address);
            // SAFETY: a loader that is alive keeps its handles in place, and the collector keeps them up to date.
            let target = unsafe { self.model.objects.follow_root(address, no_gc) };
            handles.extend(target.map(|it| scanner.id(live, it)));
        }
        Ok(())
    }

    /// Whether the root at `slot` is one of a loader's handles.
    pub fn has_handle(&self, slot: usize) -> bool {
        self.handle_slots.contains(&slot)
    }

    /// Describes the classes that have not been. Describing one may number more.
    pub fn describe(&mut self, scanner: &mut Scanner, live: &mut LiveSet) -> Result<(), Stop> {
        while self.described < scanner.layouts.all.len() {
            scanner.output.make_way(live)?;
            let Ids { mirror, loader, .. } =
                self.ids.get(self.described).copied().unwrap_or_default();
            let (class, encoder) = (self.described as ClassId, &mut scanner.output.encoder);
            scanner.layouts.describe(class, [mirror, loader], live.no_gc()?, encoder);
            self.described += 1;
        }
        Ok(())
    }

    /// Writes the handles as references from their loaders, but for those that a class implies.
    pub fn write_handles(&self, scanner: &mut Scanner, live: &mut LiveSet) -> Result<(), Stop> {
        let mut implied = FxHashMap::default();
        for (layout, ids) in scanner.layouts.all.iter().zip(&self.ids) {
            live.make_way()?;
            let data = self.model.klasses.loader_data(layout.klass);
            implied.extend([(ids.mirror, data), (ids.constants, data)]);
        }
        for &LoaderData { address, class, is_hidden, ref handles } in &self.loaders {
            let Ids { mirror, loader, .. } = self.ids[class];
            let holder = if is_hidden { mirror } else { loader };
            for &object in handles.iter().flatten() {
                scanner.output.make_way(live)?;
                let (kind, encoder) = (RootKind::ClassData, &mut scanner.output.encoder);
                match holder {
                    _ if object == loader || implied.get(&object) == Some(&Some(address)) => {}
                    0 => encoder.root(&Root { object, kind, thread: None, method: None }),
                    _ => encoder.link(holder, Link::HANDLE, object),
                }
            }
        }
        Ok(())
    }
}
