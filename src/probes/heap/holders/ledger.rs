//! What a traversal has counted.

use rustc_hash::FxHashMap;

use super::shapes::{Place, Shape, Shapes};
use crate::hotspot::{NoGc, Sizing};
use crate::probes::heap::census::{Catalog, Count};
use crate::probes::heap::live_set::LiveSet;
use crate::probes::heap::stop::Stop;
use crate::recording::{Edge, Held, Holder, Source};

/// The most edges, and the most pairs of a holder and a class. Large servers have a tenth of this.
const MAX_ROWS: usize = 1 << 20;

/// Who is charged with what a scan claims: a holder, by the index of its edge, or one of the two below.
#[derive(Clone, Copy, PartialEq)]
pub struct Charge(pub u32);

impl Charge {
    /// Each field is a holder of its own.
    pub const FIELDS: Self = Self(u32::MAX);
    pub const NOBODY: Self = Self(u32::MAX - 1);

    /// The charge for what a reference of `edge` claims.
    #[inline(always)]
    pub fn through(self, edge: u32) -> Self {
        if self == Self::FIELDS { Self(edge) } else { self }
    }
}

/// The references from one link to one class. An edge whose link belongs to an owner is a holder.
pub struct EdgeCount {
    link: u32,
    pub to: u32,
    /// Those of the shape `to`, and whether a claim goes on through its objects.
    pub sizing: Sizing,
    pub leads_on: bool,
    /// The references that no object was charged for.
    pub others: u64,
    claimed: Count,
    /// The latest claims, all with this charge. They are not yet in `claimed`, nor in `held`.
    latest: (Charge, Count),
}

#[derive(Default)]
pub struct Ledger {
    pub edges: Vec<EdgeCount>,
    edges_by_ends: FxHashMap<(u32, u32), u32>,
    /// A holder, a shape, and what the one holds of the other.
    held: Vec<(u32, u32, Count)>,
    held_by_pair: FxHashMap<(u32, u32), u32>,
}

impl Ledger {
    /// The index of the edge from `link` to the shape `to`.
    #[inline(always)]
    pub fn edge(&mut self, link: u32, to: u32, shape: &Shape) -> Result<u32, Stop> {
        let new = || EdgeCount {
            link,
            to,
            sizing: shape.sizing,
            leads_on: !shape.is_owner && !shape.links.is_empty(),
            others: 0,
            claimed: Count::default(),
            latest: (Charge::NOBODY, Count::default()),
        };
        row(&mut self.edges, &mut self.edges_by_ends, (link, to), new)
    }

    /// Counts a reference of `edge` that has claimed an object of `bytes`, in a scan with `charge`.
    #[inline(always)]
    pub fn charge(&mut self, edge: u32, charge: Charge, bytes: u64) -> Result<(), Stop> {
        let (last, count) = &mut self.edges[edge as usize].latest;
        if *last != charge {
            return self.settle(edge, (charge, Count { instances: 1, bytes }));
        }
        count.instances += 1;
        count.bytes += bytes;
        Ok(())
    }

    /// Books the latest claims of `edge`, and puts `next` in their place.
    #[cold]
    fn settle(&mut self, edge: u32, next: (Charge, Count)) -> Result<(), Stop> {
        let EdgeCount { to, claimed, latest, .. } = &mut self.edges[edge as usize];
        let (charge, count) = std::mem::replace(latest, next);
        claimed.add(count);
        if charge != Charge::NOBODY && count.instances > 0 {
            let Charge(holder) = charge.through(edge);
            let new = || (holder, *to, Count::default());
            let index = row(&mut self.held, &mut self.held_by_pair, (holder, *to), new)?;
            self.held[index as usize].2.add(count);
        }
        Ok(())
    }

    /// Books all claims, once the last has been made.
    pub fn close(&mut self, live: &mut LiveSet) -> Result<(), Stop> {
        (0..self.edges.len() as u32).try_for_each(|edge| {
            live.make_way()?;
            self.settle(edge, (Charge::NOBODY, Count::default()))
        })
    }

    /// Gives up what only counting needs.
    pub fn take_indexes(&mut self) -> impl Sized + use<> {
        [std::mem::take(&mut self.edges_by_ends), std::mem::take(&mut self.held_by_pair)]
    }

    /// Copies it all out of the VM's terms.
    pub fn publish(
        &self,
        shapes: &Shapes,
        catalog: &mut Catalog,
        with_holders: bool,
        live: &mut LiveSet,
    ) -> Result<(Vec<Edge>, Option<Vec<Holder>>), Stop> {
        let mut edges = Vec::new();
        edges.try_reserve_exact(self.edges.len()).or(Err(Stop::NoMemory))?;
        for edge in &self.edges {
            live.make_way()?;
            let no_gc = live.no_gc()?;
            edges.push(Edge {
                from: source(shapes, shapes.links[edge.link as usize].place, catalog, no_gc),
                to: catalog.class(shapes.shapes[edge.to as usize].klass, no_gc),
                references: edge.others + edge.claimed.instances,
                objects: edge.claimed.instances,
                bytes: edge.claimed.bytes,
            });
        }
        let mut holders = FxHashMap::default();
        for &(holder, shape, Count { instances, bytes }) in
            self.held.iter().filter(|_| with_holders)
        {
            live.make_way()?;
            let no_gc = live.no_gc()?;
            let Edge { from, to, .. } = &edges[holder as usize];
            let new = || Holder { source: from.clone(), container: *to, held: Vec::new() };
            let class = catalog.class(shapes.shapes[shape as usize].klass, no_gc);
            holders.entry(holder).or_insert_with(new).held.push(Held { class, instances, bytes });
        }
        edges.retain(|edge| edge.references > 0);
        Ok((edges, with_holders.then(|| holders.into_values().collect())))
    }
}

#[inline(always)]
fn row<T>(
    rows: &mut Vec<T>,
    index: &mut FxHashMap<(u32, u32), u32>,
    key: (u32, u32),
    new: impl FnOnce() -> T,
) -> Result<u32, Stop> {
    if let Some(&found) = index.get(&key) {
        return Ok(found);
    } else if rows.len() == MAX_ROWS {
        return Err(Stop::TooManyEdges);
    }
    rows.try_reserve(1).and(index.try_reserve(1)).or(Err(Stop::NoMemory))?;
    rows.push(new());
    index.insert(key, rows.len() as u32 - 1);
    Ok(rows.len() as u32 - 1)
}

fn source(shapes: &Shapes, place: Place, catalog: &mut Catalog, no_gc: NoGc) -> Source {
    match place {
        Place::Root => Source::Root,
        Place::Elements(class) => Source::Elements { class: catalog.class(class, no_gc) },
        Place::Field { class, declared_in, name, kind } => Source::Field {
            class: catalog.class(class, no_gc),
            name: simd_cesu8::mutf8::decode_lossy(name).into(),
            declared_in: (declared_in != class).then(|| shapes.model.name(declared_in, no_gc)),
            kind,
        },
    }
}
