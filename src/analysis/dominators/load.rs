//! Decodes a file into lists of outgoing references, in two passes on all cores.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rustc_hash::FxHashSet;

use super::index::{Cursor, Ids, Index};
use super::kinds::{Kinds, Large, Packing};
use super::marks::Marks;
use super::node::{Node, ROOT};
use super::records::{Draft, Edge, Records};
use super::reference::{Reference, Slot, Tier};
use super::revised::Revised;
use super::sets::NodeSet;
use crate::analysis::names::THREAD_LOCAL_ENTRY;
use crate::analysis::threads;
use crate::graph::{BRIDGE, COPY, Class, Error, GraphFile, Id, Link, Objects, Shape, UNMARKED};

const WRONG_TOTALS: Error = Error::Malformed("its totals are wrong");
const SORTED_BYTES: u64 = 1 << 20;

/// The graph, with its nodes in the order of their ids.
pub struct Loaded {
    pub kinds: Kinds,
    pub records: Records,
    pub marks: Marks,
    /// References to ids that no object has.
    pub dangling: u64,
    /// The first node of an unmarked object, and the first of a copy.
    pub unmarked: [Node; 2],
}

pub fn load(file: &GraphFile) -> Result<Loaded, Error> {
    Ok(load_with_index(file)?.0)
}

pub fn load_with_index(file: &GraphFile) -> Result<(Loaded, Index), Error> {
    let (index, permanent_loaders, unmarked) = index(file)?;
    let mut marks = Marks::new(file, &index, &permanent_loaders);
    marks.addresses = file.addresses()?.iter().map(|it| index.node(it.holder)).collect();
    let (added, dangling_links) = Added::new(file, &index, &marks)?;
    let objects = (file.end.objects + file.end.bridges) as usize;
    let references = (file.end.references + file.end.values) as usize + added.references.len();
    let pass = SecondPass {
        rules: file.classes.iter().zip(&file.shapes).map(Rule::new).collect(),
        thread_local_entry: file.classes.iter().position(|it| it.name == THREAD_LOCAL_ENTRY),
        added,
        revised: Revised::new(file, &index)?,
        packing: Packing::of(file),
        large: Mutex::default(),
    };
    let (records, batches) =
        Records::record(index.nodes, (objects + references, file.runs()), |recorder| {
            each_run(file, Batch::default, |batch, objects| {
                pass.decode(objects, &index, batch)?;
                batch.sort_large_arrays();
                recorder.add(&mut batch.draft).then_some(()).ok_or(WRONG_TOTALS)
            })
        });
    let batches = batches?;
    let large = pass.large.into_inner().expect("a worker panicked");
    let kinds = Kinds { packing: pass.packing, large };
    let dangling = dangling_links + batches.iter().map(|batch| batch.dangling).sum::<u64>();
    let referent = pass.thread_local_entry.and_then(|class| file.classes[class].referent);
    marks.thread_locals = thread_locals(&records, &batches, referent.map(|it| it.1 as usize));
    marks.doubts = batches.into_iter().flat_map(|batch| batch.doubts).collect();
    marks.revised = pass.revised.nodes();
    marks.demote_results(file, |node| kinds.class(records.kind(node)));
    Ok((Loaded { kinds, records, marks, dangling, unmarked }, index))
}

/// Each entry of a thread's map with its key, which is in the slot `referent`.
fn thread_locals(records: &Records, batches: &[Batch], referent: Option<usize>) -> Vec<[Node; 2]> {
    let is_key = |&(slot, _): &(Slot, Node)| slot.index() == referent;
    let with_key = |&entry: &Node| Some([entry, records.references(entry).find(is_key)?.1]);
    let entries = batches.iter().flat_map(|batch| &batch.thread_local_entries);
    let mut all = Vec::from_iter(entries.filter_map(with_key));
    all.sort_unstable();
    all
}

/// Hands the runs out to threads, each of which has a state of its own.
pub fn each_run<S: Send>(
    file: &GraphFile,
    start: impl Fn() -> S + Sync,
    visit: impl Fn(&mut S, Objects) -> Result<(), Error> + Sync,
) -> Result<Vec<S>, Error> {
    let next = AtomicUsize::new(0);
    let states = threads::on_threads(threads::cores(file.end.objects as usize), |_| {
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
    holders: NodeSet,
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
        threads::sort_by_key(&mut references, |reference| reference.from);
        let holders = NodeSet::new(index.nodes, references.iter().map(|it| it.from));
        Ok((Self { references, holders }, dangling))
    }

    #[inline(always)]
    fn of(&self, node: Node) -> &[Reference] {
        if !self.holders.has(node) {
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
struct SecondPass {
    rules: Vec<Rule>,
    thread_local_entry: Option<usize>,
    added: Added,
    revised: Revised,
    packing: Packing,
    large: Mutex<Vec<Large>>,
}

/// The objects of one run, before they are recorded.
#[derive(Default)]
struct Batch {
    draft: Draft,
    /// The elements of each very large array, among the edges.
    large_arrays: Vec<Range<usize>>,
    /// Targets that are yet to be looked up, and the edges that lead to them.
    far_ids: Vec<Id>,
    far_edges: Vec<u32>,
    thread_local_entries: Vec<Node>,
    doubts: Vec<[Node; 3]>,
    dangling: u64,
}

impl Batch {
    /// An edge to an id that no object has is left leading to [`ROOT`].
    #[inline(always)]
    fn push(&mut self, to: Id, slot: Slot, near: &Cursor, index: &Index) {
        let node = near.near(to);
        self.dangling += u64::from(node == Some(ROOT) && must_exist(to));
        self.draft.edges.push(Edge { to: node.unwrap_or(ROOT), slot });
        if node.is_none() {
            self.far_ids.push(to);
            self.far_edges.push(self.draft.edges.len() as u32 - 1);
            if self.far_ids.len() == 1024 {
                self.look_up(index);
            }
        }
    }

    #[inline(never)]
    fn look_up(&mut self, index: &Index) {
        index.nodes(&self.far_ids, |at, node| {
            self.draft.edges[self.far_edges[at] as usize].to = node;
            self.dangling += u64::from(node == ROOT && must_exist(self.far_ids[at]));
        });
        self.far_ids.clear();
        self.far_edges.clear();
    }

    /// Puts the elements of each very large array in the order of their nodes. Those of a hash table are in
    /// none, so a search would jump all over its tables, which is slow in memory and hopeless in files.
    fn sort_large_arrays(&mut self) {
        for elements in self.large_arrays.drain(..) {
            threads::sort_by_key(&mut self.draft.edges[elements], |edge| edge.to);
        }
    }
}

impl SecondPass {
    fn decode(&self, mut objects: Objects, index: &Index, batch: &mut Batch) -> Result<(), Error> {
        let mut own = index.cursor();
        while let Some(object) = objects.next_object()? {
            let (node, rule) = (own.node(object.id), self.rules[object.class as usize]);
            if node == ROOT {
                return Err(Error::Malformed("it changed while it was being read"));
            }
            let start = batch.draft.edges.len();
            if self.revised.has(node) {
                self.revise((object.id, node, rule), &mut objects, (&own, index), batch)?;
            }
            while let Some((slot, id)) = objects.next_reference()? {
                batch.push(id, rule.slot(slot), &own, index);
            }
            if object.size >= SORTED_BYTES && !object.is_bridge() {
                let edges = batch.draft.edges[start..].iter();
                let elements = edges.take_while(|it| { it.slot } == Slot::ELEMENT).count();
                batch.large_arrays.push(start..start + elements);
            }
            for &Reference { to, slot, .. } in self.added.of(node) {
                let is_link = slot.0 <= Slot::UNNAMED.0;
                let slot = if is_link { rule.slot(slot.0.into()) } else { slot };
                batch.draft.edges.push(Edge { to, slot });
            }
            if Some(object.class as usize) == self.thread_local_entry {
                batch.thread_local_entries.push(node);
            }
            let kind = self.packing.pack(&object, &self.large);
            batch.draft.objects.push((node, kind, batch.draft.edges.len() as u32));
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
}
