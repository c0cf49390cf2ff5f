//! Copies the names of classes and loaders out of the VM, while they are surely alive.

use rustc_hash::FxHashMap;

use super::counts::Counts;
use crate::hotspot::{Klass, NoGc, ObjectModel};
use crate::probes::heap::live_set::{LiveSet, Stage};
use crate::probes::heap::stop::Stop;
use crate::recording::{Census, Class, Loader};

/// A census that is being filled in.
pub struct Catalog<'a> {
    model: &'a ObjectModel,
    pub census: Census,
    classes: FxHashMap<Klass, u32>,
    loaders: FxHashMap<u64, u32>,
}

impl<'a> Catalog<'a> {
    /// Names the classes of `counts`.
    pub fn new(model: &'a ObjectModel, counts: &Counts, live: &mut LiveSet) -> Result<Self, Stop> {
        live.begin(Stage::Naming, counts.0.len() as u64)?;
        let (classes, loaders) = Default::default();
        let mut catalog = Self { model, census: Census::default(), classes, loaders };
        catalog.census.classes.try_reserve_exact(counts.0.len()).or(Err(Stop::NoMemory))?;
        catalog.classes.try_reserve(counts.0.len()).or(Err(Stop::NoMemory))?;
        for (&klass, count) in &counts.0 {
            live.make_way()?;
            live.advance(1);
            let index = catalog.class(klass, live.no_gc()?);
            let class = &mut catalog.census.classes[index as usize];
            (class.instances, class.bytes) = (count.instances, count.bytes);
        }
        Ok(catalog)
    }

    /// The index of `klass`, which is added with no instances if it is new.
    pub fn class(&mut self, klass: Klass, no_gc: NoGc) -> u32 {
        if let Some(&index) = self.classes.get(&klass) {
            return index;
        }
        let (name, loader) = (self.model.name(klass, no_gc), self.loader(klass, no_gc));
        let index = self.census.classes.len() as u32;
        self.census.classes.push(Class { name, loader, ..Class::default() });
        self.classes.insert(klass, index);
        index
    }

    fn loader(&mut self, klass: Klass, no_gc: NoGc) -> u32 {
        let (model, loaders) = (self.model, &mut self.census.loaders);
        let loader = model.loader(klass, no_gc);
        let id = loader.map_or(0, |(_, data)| data as u64);
        *self.loaders.entry(id).or_insert_with(|| {
            let name = |(loader, _)| model.name(model.objects.klass(loader), no_gc);
            loaders.push(Loader { id, name: loader.map_or("bootstrap".into(), name) });
            loaders.len() as u32 - 1
        })
    }
}
