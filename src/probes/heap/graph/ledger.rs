//! What a traversal has counted.

use rustc_hash::FxHashMap;

use super::shapes::{Place, Shapes};
use crate::probes::heap::catalog::Catalog;
use crate::probes::heap::tally::Count;
use crate::probes::heap::{NO_MEMORY, Stop};
use crate::recording::{Edge, Held, Holder, Source};

/// The most edges, and the most pairs of a holder and a class. Large servers have a tenth of this.
const MAX_ROWS: usize = 1 << 20;
const TOO_MANY: Stop = "the reference graph has more than a million edges";

/// The references from one link to one class. An edge whose link belongs to an owner is a holder.
pub struct Tie {
    link: u32,
    pub to: u32,
    pub references: u64,
    claimed: Count,
    /// The holder of the last claim, and its row in `held`.
    last: Option<(u32, u32)>,
}

#[derive(Default)]
pub struct Ledger {
    pub ties: Vec<Tie>,
    ties_by_ends: FxHashMap<(u32, u32), u32>,
    /// A holder, a shape, and what the one holds of the other.
    held: Vec<(u32, u32, Count)>,
    held_by_pair: FxHashMap<(u32, u32), u32>,
}

impl Ledger {
    /// The index of the edge from `link` to the shape `to`.
    #[inline(always)]
    pub fn tie(&mut self, link: u32, to: u32) -> Result<u32, Stop> {
        let new = || Tie { link, to, references: 0, claimed: Count::default(), last: None };
        row(&mut self.ties, &mut self.ties_by_ends, (link, to), new)
    }

    /// Charges an object of `bytes` to the edge `tie`, and to `holder`.
    #[inline(always)]
    pub fn charge(&mut self, tie: u32, holder: Option<u32>, bytes: u64) -> Result<(), Stop> {
        let tie = &mut self.ties[tie as usize];
        tie.claimed.instances += 1;
        tie.claimed.bytes += bytes;
        let Some(holder) = holder else { return Ok(()) };
        let index = match tie.last {
            Some((last, index)) if last == holder => index,
            _ => {
                let new = || (holder, tie.to, Count::default());
                let index = row(&mut self.held, &mut self.held_by_pair, (holder, tie.to), new)?;
                tie.last = Some((holder, index));
                index
            }
        };
        let held = &mut self.held[index as usize].2;
        held.instances += 1;
        held.bytes += bytes;
        Ok(())
    }

    /// Copies it all out of the VM's terms, and calls `between` before each edge.
    pub fn publish(
        mut self,
        shapes: &Shapes,
        catalog: &mut Catalog,
        with_holders: bool,
        between: impl Fn() -> Result<(), Stop>,
    ) -> Result<(Vec<Edge>, Option<Vec<Holder>>), Stop> {
        (self.ties_by_ends, self.held_by_pair) = Default::default();
        let mut edges = Vec::new();
        edges.try_reserve_exact(self.ties.len()).or(Err(NO_MEMORY))?;
        for tie in &self.ties {
            between()?;
            edges.push(Edge {
                from: source(shapes, shapes.links[tie.link as usize].place, catalog),
                to: catalog.class(shapes.shapes[tie.to as usize].klass),
                references: tie.references,
                objects: tie.claimed.instances,
                bytes: tie.claimed.bytes,
            });
        }
        let mut holders = FxHashMap::default();
        for &(holder, shape, Count { instances, bytes }) in
            self.held.iter().filter(|_| with_holders)
        {
            between()?;
            let Edge { from, to, .. } = &edges[holder as usize];
            let new = || Holder { source: from.clone(), container: *to, held: Vec::new() };
            let class = catalog.class(shapes.shapes[shape as usize].klass);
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
        return Err(TOO_MANY);
    }
    rows.try_reserve(1).and(index.try_reserve(1)).or(Err(NO_MEMORY))?;
    rows.push(new());
    index.insert(key, rows.len() as u32 - 1);
    Ok(rows.len() as u32 - 1)
}

fn source(shapes: &Shapes, place: Place, catalog: &mut Catalog) -> Source {
    match place {
        Place::Root => Source::Root,
        Place::Elements(class) => Source::Elements { class: catalog.class(class) },
        Place::Field { class, declared_in, name, kind } => Source::Field {
            class: catalog.class(class),
            name: simd_cesu8::mutf8::decode_lossy(name).into(),
            declared_in: (declared_in != class).then(|| shapes.view.name(declared_in)),
            kind,
        },
    }
}
