//! Decodes a file into lists of outgoing references, in two passes on all cores.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};

use rustc_hash::FxHashSet;

use super::arrays;
use super::index::{Cursor, Ids, Index};
use super::kinds::{Kinds, Large, Packing};
use super::marks::Marks;
use super::node::{Node, ROOT};
use super::reference::{Reference, Slot, Tier};
use super::revised::Revised;
use crate::analysis::names::THREAD_LOCAL_ENTRY;
use crate::graph::{BRIDGE, COPY, Class, Error, GraphFile, Id, Link, Objects, Shape, UNMARKED};

const WRONG_TOTALS: Error = Error::Malformed("its totals are wrong");
const SORTED_BYTES: u64 = 1 << 20;

/// The graph, with its nodes in the order of their ids.
pub struct Loaded {
    pub kinds: Kinds,
    /// Where each node's edges start, or 0 if it has none.
    pub first: Vec<u32>,
    pub edges: Vec<Edge>,
    pub marks: Marks,
    /// References to ids that no object has.
    pub dangling: u64,
    /// The first node of an unmarked object, and the first of a copy.
    pub unmarked: [Node; 2],
}

impl Loaded {
    /// The node's references that lead to an object of the graph.
    #[inline]
    pub fn references(&self, node: Node) -> impl Iterator<Item = (Slot, Node)> {
        listed(&self.edges, self.first[node as usize]).filter(|&(_, to)| to != ROOT)
    }

    /// Puts the elements of each very large array in the order of their nodes. Those of a hash table are in
    /// none, so a search would jump all over its tables, which is slow in memory and hopeless in files.
    pub fn sort_large_arrays(&mut self) {
        for (node, &first) in (0..).zip(&self.first) {
            if first == 0 || self.kinds.bytes(node) < SORTED_BYTES {
                continue;
            }
            let count = listed(&self.edges, first).take_while(|it| it.0 == Slot::ELEMENT).count();
            let elements = &mut self.edges[first as usize..][..count];
            let Some(last) = elements.last_mut() else { continue };
            let mark = last[1] & LAST;
            last[1] ^= mark;
            arrays::sort_by_key(elements, |&edge| unpack(edge).0);
            elements[count - 1][1] |= mark;
        }
    }
}

/// A target, whether it is its holder's last, and a slot. Plain numbers can be allocated untouched.
pub type Edge = [u16; 3];

const LAST: u16 = 1 << 15;

#[inline(always)]
fn edge(to: Node, slot: Slot) -> Edge {
    [to as u16, (to >> 16) as u16, slot.0]
}

#[inline(always)]
pub fn unpack([low, high, slot]: Edge) -> (Node, Slot, bool) {
    (u32::from(low) | u32::from(high & !LAST) << 16, Slot(slot), high & LAST != 0)
}

/// The slots and targets of the node whose edges start at `first`.
#[inline]
pub fn listed(edges: &[Edge], first: u32) -> impl Iterator<Item = (Slot, Node)> {
    let mut next = first as usize;
    std::iter::from_fn(move || {
        let (to, slot, is_last) = unpack(*edges.get(next).filter(|_| next != 0)?);
        next = if is_last { 0 } else { next + 1 };
        Some((slot, to))
    })
}

pub fn load(file: &GraphFile) -> Result<Loaded, Error> {
    Ok(load_with_index(file)?.0)
}

pub fn load_with_index(file: &GraphFile) -> Result<(Loaded, Index), Error> {
    let (index, permanent_loaders, unmarked) = index(file)?;
    let mut marks = Marks::new(file, &index, &permanent_loaders);
    marks.addresses = file.addresses()?.iter().map(|it| index.node(it.holder)).collect();
    let (added, dangling_links) = Added::new(file, &index, &marks)?;
    let (mut packed, mut first) = (arrays::zeros(index.nodes), arrays::zeros(index.nodes));
    let references = (file.end.references + file.end.values) as usize;
    let mut edges = arrays::zeros(1 + references + added.references.len());
    let pass = SecondPass {
        rules: file.classes.iter().zip(&file.shapes).map(Rule::new).collect(),
        added,
        revised: Revised::new(file, &index)?,
        packing: Packing::of(file),
        kinds: arrays::shared(&mut packed),
        first: arrays::shared(&mut first),
        large: Mutex::default(),
        free_edges: Mutex::new((1, &mut edges[1..])),
    };
    let batches = each_run(file, Batch::default, |batch, objects| {
        pass.decode(objects, &index, batch)?;
        pass.place(batch)
    })?;
    let dangling = dangling_links + batches.iter().map(|batch| batch.dangling).sum::<u64>();
    marks.doubts = batches.into_iter().flat_map(|batch| batch.doubts).collect();
    marks.revised = pass.revised.nodes();
    let large = pass.large.into_inner().expect("a worker panicked");
    let kinds = Kinds { packing: pass.packing, packed, large };
    marks.demote_results(file, &kinds);
    let mut loaded = Loaded { kinds, first, edges, marks, dangling, unmarked };
    loaded.marks.thread_locals = thread_locals(file, &loaded);
    Ok((loaded, index))
}

fn thread_locals(file: &GraphFile, loaded: &Loaded) -> Vec<[Node; 2]> {
    let Some(class) = file.classes.iter().position(|it| it.name == THREAD_LOCAL_ENTRY) else {
        return Vec::new();
    };
    let referent = file.classes[class].referent.map(|(_, slot)| slot as usize);
    let nodes = 1..loaded.first.len() as Node;
    let entries = nodes.filter(|&node| loaded.kinds.class(node) as usize == class);
    let key = |entry| loaded.references(entry).find(|(slot, _)| slot.index() == referent);
    entries.filter_map(|entry| Some([entry, key(entry)?.1])).collect()
}

/// Hands the runs out to threads, each of which has a state of its own.
pub fn each_run<S: Send>(
    file: &GraphFile,
    start: impl Fn() -> S + Sync,
    visit: impl Fn(&mut S, Objects) -> Result<(), Error> + Sync,
) -> Result<Vec<S>, Error> {
    let next = AtomicUsize::new(0);
    let states = arrays::on_threads(arrays::cores(file.end.objects as usize), |_| {
        let (mut state, mut buffer) = (start(), Vec::new());
        loop {
            let run = next.fetch_add(1, Relaxed);
            if run >= file.runs() {
                return Ok(state);
            }
            let visited = file.run(run, &mut buffer).and_then(|run| visit(&mut state, run));
            visited.inspect_err(|_| next.store(file.runs(), Relaxed))?;
        }
    });
    states.into_iter().collect()
}

/// The first pass finds out which ids there are, and which of them are permanent loaders, and where the
/// unmarked objects and the copies begin.
fn index(file: &GraphFile) -> Result<(Index, FxHashSet<Id>, [Node; 2]), Error> {
    #[derive(Default)]
    struct Found {
        ids: Ids,
        loaders: Vec<Id>,
        nodes: u64,
        bytes: u64,
        below: [Node; 2],
    }
    let is_permanent_loader = Marks::permanent_loader_classes(file);
    let nodes = file.end.objects + file.end.bridges;
    let found = each_run(file, Found::default, |found, mut objects| {
        while let Some(object) = objects.next_object()? {
            found.ids.insert(object.id);
            found.nodes += 1;
            found.below[0] += Node::from(object.id < UNMARKED);
            found.below[1] += Node::from(object.id < UNMARKED + COPY);
            found.bytes += if object.is_bridge() { 0 } else { object.size };
            if found.nodes > nodes || found.bytes > file.end.bytes || object.id == 0 {
                return Err(WRONG_TOTALS);
            }
            if is_permanent_loader[object.class as usize] {
                found.loaders.push(object.id);
            }
        }
        Ok(())
    })?;
    let totals = found.iter().fold((0, 0), |sum, part| (sum.0 + part.nodes, sum.1 + part.bytes));
    if totals != (nodes, file.end.bytes) {
        return Err(WRONG_TOTALS);
    }
    let loaders = found.iter().flat_map(|part| &part.loaders).copied().collect();
    let unmarked = [0, 1].map(|at| 1 + found.iter().map(|part| part.below[at]).sum::<Node>());
    Ok((Index::new(found.into_iter().map(|part| part.ids).collect()), loaders, unmarked))
}

/// A copy may have been moved before it was written. Its holder is then in the aftermath.
#[inline(always)]
fn must_exist(id: Id) -> bool {
    !(UNMARKED + COPY..BRIDGE).contains(&id)
}

/// References that are not in their holder's record: links, and those that classes imply.
struct Added {
    /// In the order of their holders.
    references: Vec<Reference>,
    /// A bit for each node that holds any.
    holders: Vec<u64>,
}

impl Added {
    /// Also counts the links that lead to no object.
    fn new(file: &GraphFile, index: &Index, marks: &Marks) -> Result<(Self, u64), Error> {
        let mut references = Vec::with_capacity(file.end.links as usize);
        let mut add = |from, slot, to| {
            let is_whole = from != ROOT && to != ROOT;
            references.extend(is_whole.then_some(Reference { from, to, slot }));
            is_whole
        };
        for (id, class) in file.classes.iter().enumerate().filter(|&(id, _)| !marks.permanent[id]) {
            let (mirror, loader) = (marks.mirrors[id], marks.loaders[id]);
            add(mirror, Slot::LOADER, loader);
            add(mirror, Slot::SUPERCLASS, class.superclass.map_or(ROOT, |s| marks.kept_mirror(s)));
            add(loader, Slot::DEFINED, if class.hidden { ROOT } else { mirror });
        }
        let (mut from, mut to, mut dangling) = (index.cursor(), index.cursor(), 0);
        file.links(|link| {
            let slot =
                if link.slot == Link::HANDLE { Slot::HANDLE } else { Slot::field(link.slot) };
            let is_whole = add(from.node(link.from), slot, to.node(link.to));
            dangling += u64::from(!is_whole && link.to != 0 && must_exist(link.to));
        })?;
        arrays::sort_by_key(&mut references, |reference| reference.from);
        let mut holders = vec![0; index.nodes.div_ceil(64)];
        for reference in &references {
            holders[reference.from as usize / 64] |= 1 << (reference.from % 64);
        }
        Ok((Self { references, holders }, dangling))
    }

    #[inline(always)]
    fn of(&self, node: Node) -> &[Reference] {
        if self.holders[node as usize / 64] >> (node % 64) & 1 == 0 {
            return &[];
        }
        let rest = &self.references[self.references.partition_point(|it| it.from < node)..];
        &rest[..rest.partition_point(|it| it.from == node)]
    }
}

/// What the slots of a class's objects mean.
#[derive(Clone, Copy)]
enum Rule {
    Fields,
    Elements,
    /// The collector chains references through `discovered`, which keeps nothing.
    Reference {
        referent: u32,
        tier: Tier,
        discovered: Option<u32>,
    },
    Frames {
        after: u32,
    },
}

impl Rule {
    fn new((class, shape): (&Class, &Shape)) -> Self {
        match (*shape, class.referent) {
            (Shape::ReferenceArray { .. }, _) => Self::Elements,
            (Shape::StackChunk { slots }, _) => Self::Frames { after: slots },
            (_, Some((strength, referent))) => {
                let declarer = class.fields.get(referent as usize).map(|field| field.declarer);
                let discovered = (0..).zip(&class.fields).find_map(|(slot, field)| {
                    (field.name == "discovered" && Some(field.declarer) == declarer).then_some(slot)
                });
                Self::Reference { referent, tier: Tier::of_referent(strength), discovered }
            }
            _ => Self::Fields,
        }
    }

    #[inline(always)]
    fn slot(self, index: u32) -> Slot {
        let field = Slot::field(index);
        match self {
            Self::Fields => field,
            Self::Elements => Slot::ELEMENT,
            Self::Reference { referent, tier, .. } if index == referent => field.deferred_to(tier),
            Self::Reference { discovered, .. } if Some(index) == discovered => {
                field.deferred_to(Tier::Weak)
            }
            Self::Frames { after } if index >= after => Slot::FRAME,
            _ => field,
        }
    }
}

/// The second pass.
struct SecondPass<'a> {
    rules: Vec<Rule>,
    added: Added,
    revised: Revised,
    packing: Packing,
    kinds: &'a [AtomicU32],
    first: &'a [AtomicU32],
    large: Mutex<Vec<Large>>,
    /// The edges that no run has taken, and the index of the first.
    free_edges: Mutex<(usize, &'a mut [Edge])>,
}

/// The edges of one run, before they have a place.
#[derive(Default)]
struct Batch {
    edges: Vec<Edge>,
    starts: Vec<(Node, u32)>,
    /// Targets that are yet to be looked up, and the edges that lead to them.
    far_ids: Vec<Id>,
    far_edges: Vec<u32>,
    doubts: Vec<[Node; 3]>,
    dangling: u64,
}

impl Batch {
    /// An edge to an id that no object has is left leading to [`ROOT`].
    #[inline(always)]
    fn push(&mut self, to: Id, slot: Slot, near: &Cursor, index: &Index) {
        let node = near.near(to);
        self.dangling += u64::from(node == Some(ROOT) && must_exist(to));
        self.edges.push(edge(node.unwrap_or(ROOT), slot));
        if node.is_none() {
            self.far_ids.push(to);
            self.far_edges.push(self.edges.len() as u32 - 1);
            if self.far_ids.len() == 1024 {
                self.look_up(index);
            }
        }
    }

    #[inline(never)]
    fn look_up(&mut self, index: &Index) {
        index.nodes(&self.far_ids, |at, node| {
            let ([low, high, _], edge) = (edge(node, Slot::UNNAMED), self.far_edges[at] as usize);
            self.edges[edge][0] = low;
            self.edges[edge][1] |= high;
            self.dangling += u64::from(node == ROOT && must_exist(self.far_ids[at]));
        });
        self.far_ids.clear();
        self.far_edges.clear();
    }
}

impl SecondPass<'_> {
    fn decode(&self, mut objects: Objects, index: &Index, batch: &mut Batch) -> Result<(), Error> {
        let mut own = index.cursor();
        while let Some(object) = objects.next_object()? {
            let (node, rule) = (own.node(object.id), self.rules[object.class as usize]);
            if node == ROOT {
                return Err(Error::Malformed("it changed while it was being read"));
            }
            self.kinds[node as usize].store(self.packing.pack(&object, &self.large), Relaxed);
            let start = batch.edges.len();
            if self.revised.has(node) {
                self.revise((object.id, node, rule), &mut objects, (&own, index), batch)?;
            }
            while let Some((slot, id)) = objects.next_reference()? {
                batch.push(id, rule.slot(slot), &own, index);
            }
            for &Reference { to, slot, .. } in self.added.of(node) {
                let is_link = slot.0 <= Slot::UNNAMED.0;
                batch.edges.push(edge(to, if is_link { rule.slot(slot.0.into()) } else { slot }));
            }
            if let Some(last) = batch.edges[start..].last_mut() {
                last[1] |= LAST;
                batch.starts.push((node, start as u32));
            }
        }
        batch.look_up(index);
        Ok(())
    }

    /// Takes the references of an object that was written again, in whole or in part.
    #[inline(never)]
    fn revise(
        &self,
        (id, node, rule): (Id, Node, Rule),
        objects: &mut Objects,
        (own, index): (&Cursor, &Index),
        batch: &mut Batch,
    ) -> Result<(), Error> {
        let values = self.revised.values(id, objects)?;
        values.iter().for_each(|it| batch.push(it.to, rule.slot(it.slot), own, index));
        self.revised.each_change(id, &values, |slot, [was, later]| {
            if rule.slot(slot).tier() < Tier::Soft {
                batch.doubts.push([node, index.node(was), index.node(later)]);
                if later != 0 {
                    batch.push(later, Slot::LATER, own, index);
                }
            }
        });
        Ok(())
    }

    fn place(&self, batch: &mut Batch) -> Result<(), Error> {
        let mut free = self.free_edges.lock().expect("a worker panicked");
        let base = free.0;
        let room = free.1.split_off_mut(..batch.edges.len()).ok_or(WRONG_TOTALS)?;
        free.0 += room.len();
        drop(free);
        room.copy_from_slice(&batch.edges);
        batch.edges.clear();
        batch.edges.shrink_to(1 << 18);
        for (node, start) in batch.starts.drain(..) {
            self.first[node as usize].store(base as u32 + start, Relaxed);
        }
        Ok(())
    }
}
