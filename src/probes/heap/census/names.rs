//! Copies the names of classes and loaders out of the VM, while they are surely alive.

use rustc_hash::FxHashMap;

use super::counts::Counts;
use crate::hotspot::ObjectModel;
use crate::probes::heap::live_set::LiveSet;
use crate::probes::heap::pacer::Stage;
use crate::probes::heap::stop::Stop;
use crate::recording::{Census, Class, Loader};

/// The census of `counts`, but for its summary.
pub fn name(model: &ObjectModel, counts: &Counts, live: &mut LiveSet) -> Result<Census, Stop> {
    live.begin(Stage::Naming, counts.0.len() as u64)?;
    let (mut census, mut loaders) = (Census::default(), FxHashMap::default());
    census.classes.try_reserve_exact(counts.0.len()).or(Err(Stop::NoMemory))?;
    for (&klass, count) in &counts.0 {
        live.make_way()?;
        live.advance(1);
        let no_gc = live.no_gc()?;
        let loader = model.loader(klass, no_gc);
        let id = loader.map_or(0, |(_, data)| data as u64);
        let loader = *loaders.entry(id).or_insert_with(|| {
            let name = |(loader, _)| model.name(model.objects.klass(loader), no_gc);
            census.loaders.push(Loader { id, name: loader.map_or("bootstrap".into(), name) });
            census.loaders.len() as u32 - 1
        });
        let name = model.name(klass, no_gc);
        census.classes.push(Class { name, loader, instances: count.instances, bytes: count.bytes });
    }
    Ok(census)
}
