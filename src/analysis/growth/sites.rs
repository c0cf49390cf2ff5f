//! Finds where the heap grows: the deepest branches that do, short of the objects that pile up.

use super::Trend;
use super::fold::{BranchId, Folded, Kind, Measure, STRONG, TIERS, tier_of};
use super::size::Size;
use super::summary::Summary;
use super::trend::{self, Rules};
use crate::analysis::dominators::Tier;

/// To gain no more objects than this is to grow in arrays.
const MOST_BUFFER_OBJECTS: i64 = 4;

/// A pile that only the roots dominate may be a small part of a leak, such as the locks of pools
/// whose threads pile up. It needs only one part in so many of the least growth.
const PART_SHARE: f64 = 16.0;

/// A size for each graph, but for those in which the branch was not found.
pub type Sizes = Vec<Option<Size>>;

/// A branch that grows, without the sites below it.
pub struct Site {
    pub branch: BranchId,
    pub sizes: Sizes,
    pub trend: Trend,
    /// Whether it grows by having more objects at its top, and not by larger ones.
    pub is_pile: bool,
}

pub fn find(folded: &Folded, summaries: &[Summary], rules: Rules) -> Vec<Site> {
    let mut children = vec![Vec::new(); folded.branches.len()];
    for (id, branch) in (0..).zip(&folded.branches) {
        let share = if branch.parent == Some(STRONG) { PART_SHARE } else { 1.0 };
        let is_large = branch.measure.all.weight() as f64 * share >= rules.least;
        if let Some(parent) = branch.parent.filter(|_| is_large && branch.kind != Kind::Inside) {
            children[parent as usize].push(id);
        }
    }
    let mut finder = Finder {
        folded,
        children: &children,
        measures: summaries.iter().map(|summary| summary.measures_of(folded)).collect(),
        summaries,
        rules,
        sites: Vec::new(),
    };
    let strong = finder.sizes(STRONG, &[]);
    finder.rest(STRONG, &strong);
    for branch in (1..=TIERS.len() as BranchId).filter(|&id| tier_of(id) <= Some(Tier::Final)) {
        finder.consider(branch, finder.sizes(branch, &[]), false);
    }
    finder.sites
}

pub fn trend(summaries: &[Summary], sizes: &Sizes, rules: Rules) -> Option<Trend> {
    let seconds = |it: &Summary| it.time_ms.saturating_sub(summaries[0].time_ms) as f64 / 1000.0;
    let point = |(it, size): (_, &Option<Size>)| Some((seconds(it), (*size)?.weight() as f64));
    let points: Vec<_> = summaries.iter().zip(sizes).filter_map(point).collect();
    trend::judge(&points, gain(sizes).objects <= MOST_BUFFER_OBJECTS, rules)
}

pub fn subtract(whole: &mut Sizes, part: &Sizes) {
    for (whole, part) in whole.iter_mut().zip(part) {
        *whole = whole.zip(*part).map(|(whole, part)| whole - part);
    }
}

/// From the first size to the last.
pub fn gain(sizes: &[Option<Size>]) -> Size {
    let mut known = sizes.iter().flatten().copied();
    let first = known.next().unwrap_or_default();
    known.last().unwrap_or(first) - first
}

struct Finder<'a> {
    folded: &'a Folded,
    /// Of each branch, those that are large enough to have grown.
    children: &'a [Vec<BranchId>],
    /// By graph, and then by branch.
    measures: Vec<Vec<Option<&'a Measure>>>,
    summaries: &'a [Summary],
    rules: Rules,
    sites: Vec<Site>,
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

    fn is_pile(&self, branch: BranchId) -> bool {
        let measure = |graph: &Vec<Option<&Measure>>| graph[branch as usize].copied();
        let first = self.measures.iter().take(self.measures.len() - 1).find_map(measure);
        let (first, last) = (first.unwrap_or_default(), self.folded.branch(branch).measure);
        let each = |it: Measure| (it.own.objects > 0).then(|| it.all.weight() / it.own.objects);
        let each = each(first).into_iter().chain(each(last)).min().unwrap_or(0);
        let more = last.own.objects - first.own.objects;
        more >= 2 && 3 * more * each >= (last.all - first.all).weight()
    }

    /// Finds the sites below a branch, and gives its sizes without them.
    fn rest(&mut self, branch: BranchId, sizes: &Sizes) -> Sizes {
        let known = self.sites.len();
        let is_collection = self.folded.branch(branch).kind == Kind::Collection;
        for &child in &self.children[branch as usize] {
            let of_child = self.sizes(child, sizes);
            if !self.is_pile(child) {
                let rest = self.rest(child, &of_child);
                self.consider(child, rest, false);
            } else if !is_collection {
                self.consider(child, of_child, true);
            }
        }
        let mut rest = sizes.clone();
        self.sites[known..].iter().for_each(|site| subtract(&mut rest, &site.sizes));
        rest
    }

    fn consider(&mut self, branch: BranchId, sizes: Sizes, is_pile: bool) {
        let may_be_part = is_pile && self.folded.branch(branch).parent == Some(STRONG);
        let as_part = || {
            let rules = Rules { least: self.rules.least / PART_SHARE, ..self.rules };
            trend(self.summaries, &sizes, rules).filter(|&it| may_be_part && it == Trend::Growing)
        };
        if let Some(trend) = trend(self.summaries, &sizes, self.rules).or_else(as_part) {
            self.sites.push(Site { branch, sizes, trend, is_pile });
        }
    }
}
