//! Copies the names of classes and loaders out of the VM, while they are surely alive.

use rustc_hash::FxHashMap;

use super::Stop;
use super::tally::Counts;
use super::view::View;
use crate::hotspot::Klass;
use crate::recording::{Census, Class, Loader};

/// A census that is being filled in.
pub struct Catalog<'a> {
    view: &'a View,
    pub census: Census,
    classes: FxHashMap<Klass, u32>,
    loaders: FxHashMap<u64, u32>,
}

impl<'a> Catalog<'a> {
    /// Names the classes of `counts`, and calls `between` before each.
    pub fn new(
        view: &'a View,
        counts: &Counts,
        between: impl Fn() -> Result<(), Stop>,
    ) -> Result<Self, Stop> {
        let (classes, loaders) = Default::default();
        let mut catalog = Self { view, census: Census::default(), classes, loaders };
        catalog.census.classes.try_reserve_exact(counts.0.len()).or(Err(super::NO_MEMORY))?;
        catalog.classes.try_reserve(counts.0.len()).or(Err(super::NO_MEMORY))?;
        for (&klass, count) in &counts.0 {
            between()?;
            let index = catalog.class(klass);
            let class = &mut catalog.census.classes[index as usize];
            (class.instances, class.bytes) = (count.instances, count.bytes);
        }
        Ok(catalog)
    }

    /// The index of `klass`, which is added with no instances if it is new.
    pub fn class(&mut self, klass: Klass) -> u32 {
        if let Some(&index) = self.classes.get(&klass) {
            return index;
        }
        let class =
            Class { name: self.view.name(klass), loader: self.loader(klass), ..Class::default() };
        let index = self.census.classes.len() as u32;
        self.census.classes.push(class);
        self.classes.insert(klass, index);
        index
    }

    fn loader(&mut self, klass: Klass) -> u32 {
        let (view, loaders) = (self.view, &mut self.census.loaders);
        let loader = view.klasses.loader(klass);
        let id = if loader.is_some() { view.loader_data(loader) as u64 } else { 0 };
        *self.loaders.entry(id).or_insert_with(|| {
            let name =
                loader.map_or("bootstrap".into(), |loader| view.name(view.objects.klass(loader)));
            loaders.push(Loader { id, name });
            loaders.len() as u32 - 1
        })
    }
}
