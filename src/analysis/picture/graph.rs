//! The picture of a graph: the owners of `why`, each divided into the branches that `hunt` compares.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::model::{Name, Picture};
use super::sketch::{Draft, DraftId, Ownership, Sketch, WHOLE};
use crate::analysis::dominators::{Node, ROOT, Reference, Tier, Tree};
use crate::analysis::growth::fold::{BranchId, Folded, Kind, tier_of};
use crate::analysis::growth::{Series, stacks};
use crate::analysis::owners::heap::Heap;
use crate::analysis::owners::steps::{identity, wording};
use crate::analysis::owners::{Amount, Link, Owner, blame, paths};
use crate::graph::{ClassId, GraphFile};

/// How many classes get their allocation sites, those with the most samples first.
const MOST_SAMPLED_CLASSES: usize = 300;
/// How many branches of shared objects are traced to a root as `why` does it, the largest first, and by how
/// many of their objects. The others go by the way that one was first reached, for so many references.
const MOST_TRACED: usize = 4000;
const MEMBERS_TRACED: usize = 3;
const MOST_CLIMB: usize = 1000;

/// The place of an owner in their list. The one after the last stands for the rest of the heap.
type Rank = u8;

/// About the most memory that [`of_graph`] takes besides the tree.
pub fn memory_needed(file: &GraphFile) -> u64 {
    5 * (file.end.objects + file.end.bridges) + (64 << 20)
}

/// `owners` are those of the tree, and `series` has any earlier graphs.
pub fn of_graph(
    file: &GraphFile,
    tree: &Tree,
    owners: &[Owner],
    title: impl Fn(&Owner) -> String,
    series: &Series,
) -> Picture {
    let heap = Heap::new(file, tree);
    let folded = Folded::new(&heap);
    let owners = &owners[..owners.len().min(Rank::MAX.into())];
    let ranks = ranks(tree, owners);
    let earlier = series.new_shares(&heap, &folded);

    let mut builder = GraphBuilder::new(&heap, &folded, owners.iter().map(title));
    // In the order of their first objects, so that a parent comes before its children.
    let (mut groups, mut indexes) = (Vec::<(Node, Amount)>::new(), FxHashMap::default());
    for node in 1..tree.nodes() {
        let at = node as usize;
        let key = (folded.of_node[at], tree.class(node), ranks[at]);
        let index = *indexes.entry(key).or_insert_with(|| {
            groups.push((node, Amount::default()));
            groups.len() - 1
        });
        let (amount, bytes) = (&mut groups[index].1, tree.bytes(node));
        amount.objects += u64::from(bytes > 0);
        amount.bytes += bytes;
    }
    for (node, amount) in groups {
        let branch = folded.of_node[node as usize] as usize;
        // As in `hunt`, what is as good as dead is no growth.
        let is_dead =
            [Tier::Weak, Tier::Unreached].iter().any(|&it| tree.tier_nodes(it).contains(&node));
        let new_share = earlier.as_ref().filter(|_| !is_dead).map_or(0.0, |it| it.1[branch]);
        builder.put(ranks[node as usize], node, amount, new_share);
    }

    let mut sketch = builder.sketch;
    let of_owner = |rank| stacks::of(&heap, 0, |node| usize::from(ranks[node as usize]) == rank);
    let sites = (0..owners.len()).map(|rank| sketch.sites(of_owner(rank))).collect();
    let of_classes = sampled_classes(&heap).into_iter().map(|class| {
        let allocations = stacks::of(&heap, 0, |node| heap.traits(node).family == class);
        (sketch.name(&heap.classes[class as usize].name), sketch.sites(allocations))
    });
    let of_classes = of_classes.collect();
    let (is_sampled, since_ms) = (file.end.sampling.is_some(), earlier.map(|it| it.0));
    Picture { sites, is_sampled, since_ms, ..sketch.finish(of_classes) }
}

/// The owner of each node. An owner inside another comes later in the tree, and so overwrites it.
fn ranks(tree: &Tree, owners: &[Owner]) -> Vec<Rank> {
    let tops = (0..).zip(owners).flat_map(|(rank, it)| it.tops.iter().map(move |&top| (top, rank)));
    let mut tops: Vec<(Node, Rank)> = tops.collect();
    tops.sort_unstable();
    let mut ranks = vec![owners.len() as Rank; tree.nodes() as usize];
    for (top, rank) in tops {
        ranks[top as usize..tree.retained(top).end as usize].fill(rank);
    }
    ranks
}

fn sampled_classes(heap: &Heap) -> Vec<ClassId> {
    let mut samples = FxHashMap::<ClassId, usize>::default();
    for &node in heap.tree.marks.samples.iter().filter(|&&node| node != ROOT) {
        *samples.entry(heap.traits(node).family).or_default() += 1;
    }
    let mut classes: Vec<_> = samples.keys().copied().collect();
    classes.sort_unstable_by_key(|class| (Reverse(samples[class]), *class));
    classes.truncate(MOST_SAMPLED_CLASSES);
    classes
}

/// Whether it is held in several ways, and by nothing but roots and classes alone.
fn is_adrift(heap: &Heap, node: Node) -> bool {
    let (dominator, first) = (heap.tree.dominator(node), heap.tree.first_incoming(node));
    first.from != dominator
        && heap.mirrored(node).is_none()
        && (dominator == ROOT || heap.mirrored(dominator).is_some())
}

/// The largest branches of such objects, each with its first few and its last.
fn shared(heap: &Heap, folded: &Folded) -> FxHashMap<BranchId, Vec<Node>> {
    let branches = (0..).zip(&folded.branches).filter(|it| it.1.example != ROOT);
    let mut branches = Vec::from_iter(branches.filter(|it| is_adrift(heap, it.1.example)));
    branches.sort_by_key(|it| Reverse(it.1.measure.all.bytes));
    let mut members =
        FxHashMap::from_iter(branches.iter().take(MOST_TRACED).map(|it| (it.0, Vec::new())));
    for node in (1..heap.tree.nodes()).filter(|&it| is_adrift(heap, it)) {
        if let Some(some) = members.get_mut(&folded.of_node[node as usize]) {
            some.truncate(MEMBERS_TRACED - 1);
            some.push(node);
        }
    }
    members
}

/// Gives a cell to what one owner has of one branch.
struct GraphBuilder<'a> {
    heap: &'a Heap<'a>,
    folded: &'a Folded,
    sketch: Sketch,
    /// By rank.
    tops: Vec<DraftId>,
    /// Each with the nearest field or root above it that a programmer would look at.
    cells: FxHashMap<(Rank, BranchId), (DraftId, Name)>,
    /// Some objects of each branch that is to be traced.
    members: FxHashMap<BranchId, Vec<Node>>,
}

impl<'a> GraphBuilder<'a> {
    fn new(heap: &'a Heap, folded: &'a Folded, titles: impl Iterator<Item = String>) -> Self {
        let mut sketch = Sketch::new();
        // It has what no root reaches, too.
        sketch.drafts[WHOLE].link = sketch.name("The heap");
        let mut tops: Vec<_> = titles.map(|title| sketch.titled(WHOLE, &title)).collect();
        tops.iter().enumerate().for_each(|(rank, &id)| sketch.drafts[id].rank = Some(rank));
        tops.push(sketch.titled(WHOLE, "the rest"));
        Self {
            heap,
            folded,
            sketch,
            tops,
            cells: FxHashMap::default(),
            members: shared(heap, folded),
        }
    }

    fn is_rest(&self, rank: Rank) -> bool {
        usize::from(rank) + 1 == self.tops.len()
    }

    /// `node` is the first of the objects.
    fn put(&mut self, rank: Rank, node: Node, amount: Amount, new_share: f64) {
        let key = (rank, self.folded.of_node[node as usize]);
        let (id, field) = self.cells.get(&key).copied().unwrap_or_else(|| self.open(rank, node));
        self.cells.insert(key, (id, field));
        let top = self.tops[usize::from(rank)];
        let (owner, through) =
            if self.is_rest(rank) { (field, 0) } else { (self.sketch.drafts[top].link, field) };
        let class = self.sketch.name(&self.heap.traits(node).name);
        self.sketch.put(id, class, amount, new_share, Ownership { top, owner, through });
    }

    fn open(&mut self, rank: Rank, node: Node) -> (DraftId, Name) {
        let heap = self.heap;
        let branch = self.folded.branch(self.folded.of_node[node as usize]);
        let above = branch.parent.and_then(|parent| self.above(rank, parent));
        let (parent, field) = above.unwrap_or((self.tops[usize::from(rank)], 0));
        let is_element =
            branch.parent.is_some_and(|it| self.folded.branch(it).kind == Kind::Collection);
        let first = heap.tree.first_incoming(node);
        let is_direct = first.from == heap.tree.dominator(node);
        let words = wording(heap, first, true);
        let is_class = heap.mirrored(node).is_some();
        let holder = (is_adrift(heap, node) && self.is_rest(rank)).then(|| self.holder(node));
        let link = match () {
            _ if is_class => heap.class_name(node),
            _ if is_element || words.kind == Link::Unreached => String::new(),
            _ if is_direct => words.link.clone(),
            _ => holder.as_ref().map_or("several holders".into(), |it| format!("shared: {it}")),
        };
        let field = match () {
            _ if above.is_none() && !self.is_rest(rank) => 0,
            _ if is_direct && first.from != ROOT && blame::is_known(heap, first) => {
                self.sketch.name(&words.field.unwrap_or(words.link))
            }
            _ if field != 0 && holder.is_none() || !self.is_rest(rank) => field,
            _ => self.sketch.name(holder.as_ref().unwrap_or(&link)),
        };
        let (link, class) = (self.sketch.name(&link), self.sketch.name(&heap.traits(node).name));
        (self.sketch.add(Draft { parent, link, class, ..Draft::default() }), field)
    }

    /// The field or root to blame for a shared object and the others of its branch.
    fn holder(&self, node: Node) -> String {
        let (heap, id) = (self.heap, self.folded.of_node[node as usize]);
        let (reference, is_example) = match self.members.get(&id) {
            Some(members) => {
                let path = paths::path(heap, node, None);
                let blame = blame::for_all(heap, &path, members);
                (path[blame.at], blame.is_example)
            }
            None => {
                let up =
                    |it: &Reference| (it.from != ROOT).then(|| heap.tree.first_incoming(it.from));
                let way = std::iter::successors(Some(heap.tree.first_incoming(node)), up);
                let mut path = Vec::from_iter(way.take(MOST_CLIMB));
                path.reverse();
                (path[blame::for_one(heap, &path)], self.folded.branch(id).measure.own.objects > 1)
            }
        };
        identity(heap, reference) + if is_example { " and others" } else { "" }
    }

    /// The cell of a parent branch. In the rest, what strong references do not reach stands apart.
    fn above(&mut self, rank: Rank, branch: BranchId) -> Option<(DraftId, Name)> {
        if let Some(tier) = tier_of(branch).filter(|_| self.is_rest(rank)) {
            let title = match tier {
                Tier::Soft => "what only soft references keep",
                Tier::Weak => "what only weak or phantom references keep",
                Tier::Final => "what waits in the finalizer queue",
                _ => "what no root reaches",
            };
            let (sketch, rest) = (&mut self.sketch, self.tops[usize::from(rank)]);
            let cell = || (sketch.titled(rest, title), sketch.name(title));
            self.cells.entry((rank, branch)).or_insert_with(cell);
        }
        self.cells.get(&(rank, branch)).copied()
    }
}
