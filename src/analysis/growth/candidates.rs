//! Finds where the heap changes: the deepest branches that do, short of the objects that accumulate.

use super::fold::{BranchId, Folded, Kind, Measure, STRONG, TIERS, tier_of};
use super::judge::Judge;
use super::size::{Size, Sizes, subtract};
use crate::analysis::dominators::Tier;
use crate::analysis::trend::{Judgement, Trend};

/// Objects that only the roots dominate may be a small part of a leak, such as the locks of pools
/// whose threads leak. They need only this share of the least growth.
const PART_SHARE: f64 = 1.0 / 16.0;

/// A branch that is not steady, without the candidates below it.
pub struct Candidate {
    pub branch: BranchId,
    pub sizes: Sizes,
    pub judgement: Judgement,
    /// Whether it changes by the number of objects at its top, and not by their size.
    pub accumulates: bool,
}

pub fn find(folded: &Folded, judge: &Judge) -> Vec<Candidate> {
    let measures = Vec::from_iter(judge.summaries.iter().map(|it| it.measures_of(folded)));
    let mut children = vec![Vec::new(); folded.branches.len()];
    for (id, branch) in (0..).zip(&folded.branches) {
        let share = if branch.parent == Some(STRONG) { PART_SHARE } else { 1.0 };
        let mut all = measures.iter().filter_map(|it| it[id as usize]);
        let is_large = all.any(|it| it.all.weight() as f64 >= share * judge.least);
        if let Some(parent) = branch.parent.filter(|_| is_large && branch.kind != Kind::Inside) {
            children[parent as usize].push(id);
        }
    }
    let mut finder = Finder { folded, children: &children, measures, judge, found: Vec::new() };
    let strong = finder.sizes(STRONG, &[]);
    finder.rest(STRONG, &strong);
    for branch in (1..=TIERS.len() as BranchId).filter(|&id| tier_of(id) <= Some(Tier::Final)) {
        finder.consider(branch, finder.sizes(branch, &[]), false);
    }
    finder.found
}

/// Whether a branch has grown from `least` to `most` by the number of objects at its top.
pub fn accumulates(least: Measure, most: Measure) -> bool {
    let each = |it: Measure| (it.own.objects > 0).then(|| it.all.weight() / it.own.objects);
    let each = each(least).into_iter().chain(each(most)).min().unwrap_or(0);
    let more = most.own.objects - least.own.objects;
    more >= 2 && 3 * more * each >= (most.all - least.all).weight()
}

struct Finder<'a> {
    folded: &'a Folded,
    /// Of each branch, those that are large enough to have changed.
    children: &'a [Vec<BranchId>],
    /// By graph, and then by branch.
    measures: Vec<Vec<Option<&'a Measure>>>,
    judge: &'a Judge<'a>,
    found: Vec<Candidate>,
}

impl Finder<'_> {
    /// Before a branch is first found it was empty, if its parent has gained as much as that takes.
    /// Otherwise its objects were elsewhere in the tree.
    fn sizes(&self, branch: BranchId, parent: &[Option<Size>]) -> Sizes {
        let measures = self.measures.iter().map(|it| it[branch as usize]);
        let mut sizes: Sizes = measures.map(|it| it.map(|it| it.all)).collect();
        let Some(found) = sizes.iter().position(Option::is_some) else { return sizes };
        for at in 0..found {
            if let (Some(before), Some(after), Some(size)) =
                (parent[at], parent[found], sizes[found])
            {
                sizes[at] = (2 * (after - before).weight() >= size.weight()).then(Size::default);
            }
        }
        sizes
    }

    /// Compares the graphs in which the branch is smallest and largest.
    fn accumulates(&self, branch: BranchId) -> bool {
        let found = || self.measures.iter().filter_map(|it| it[branch as usize].copied());
        let weight = |it: &Measure| it.all.weight();
        let most = found().max_by_key(weight).unwrap_or(self.folded.branch(branch).measure);
        let least = found().min_by_key(weight).filter(|_| found().count() > 1).unwrap_or_default();
        accumulates(least, most)
    }

    /// Finds the candidates below a branch, and gives its sizes without them.
    fn rest(&mut self, branch: BranchId, sizes: &Sizes) -> Sizes {
        let known = self.found.len();
        let is_collection = self.folded.branch(branch).kind == Kind::Collection;
        for &child in &self.children[branch as usize] {
            let of_child = self.sizes(child, sizes);
            if !self.accumulates(child) {
                let rest = self.rest(child, &of_child);
                self.consider(child, rest, false);
            } else if !is_collection {
                self.consider(child, of_child, true);
            }
        }
        let mut rest = sizes.clone();
        self.found[known..].iter().for_each(|below| subtract(&mut rest, &below.sizes));
        rest
    }

    /// What only rises and falls is taken out too, so that it hides nothing above it. But its parent would
    /// lose each graph in which it is not found.
    fn consider(&mut self, branch: BranchId, sizes: Sizes, accumulates: bool) {
        let mut judgement = self.judge.of(&sizes, 1.0);
        let may_be_part = accumulates && self.folded.branch(branch).parent == Some(STRONG);
        if may_be_part && judgement.trend == Trend::Steady {
            let as_part = self.judge.of(&sizes, PART_SHARE);
            judgement = if as_part.trend == Trend::Growing { as_part } else { judgement };
        }
        let is_wanted = match judgement.trend {
            Trend::Steady => false,
            Trend::Fluctuating => sizes.iter().all(Option::is_some),
            _ => judgement.gain > 0.0,
        };
        if is_wanted {
            self.found.push(Candidate { branch, sizes, judgement, accumulates });
        }
    }
}
