//! Finds where the heap grows: the deepest branches that do, short of the objects that pile up.

use super::Trend;
use super::fold::{BranchId, Folded, Kind, Measure, STRONG, TIERS, tier_of};
use super::size::Size;
use super::summary::Summary;
use super::trend::{self, Rules};
use crate::analysis::dominators::Tier;

/// To gain no more objects than this is to grow in arrays.
const MOST_BUFFER_OBJECTS: i64 = 4;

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

pub struct Growth {
    pub sites: Vec<Site>,
    /// The trend of all that strong references reach outside the sites.
    pub rest: Option<Trend>,
}

pub fn find(folded: &Folded, summaries: &[Summary], rules: Rules) -> Growth {
    let mut children = vec![Vec::new(); folded.branches.len()];
    for (id, branch) in (0..).zip(&folded.branches) {
        let is_large = branch.measure.all.weight() as f64 >= rules.least;
        if let Some(parent) = branch.parent.filter(|_| is_large && branch.kind != Kind::Inside) {
            children[parent as usize].push(id);
        }
    }
    let seconds = |it: &Summary| it.time_ms.saturating_sub(summaries[0].time_ms) as f64 / 1000.0;
    let mut finder = Finder {
        folded,
        children: &children,
        measures: summaries.iter().map(|summary| summary.measures_of(folded)).collect(),
        seconds: summaries.iter().map(seconds).collect(),
        rules,
        sites: Vec::new(),
    };
    let strong = finder.sizes(STRONG, &[]);
    let rest = finder.rest(STRONG, &strong);
    for branch in (1..=TIERS.len() as BranchId).filter(|&id| tier_of(id) <= Some(Tier::Final)) {
        finder.consider(branch, finder.sizes(branch, &[]), false);
    }
    Growth { rest: finder.trend(&rest), sites: finder.sites }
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
    seconds: Vec<f64>,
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
        for site in &self.sites[known..] {
            for (rest, size) in rest.iter_mut().zip(&site.sizes) {
                *rest = rest.zip(*size).map(|(rest, size)| rest - size);
            }
        }
        rest
    }

    fn consider(&mut self, branch: BranchId, sizes: Sizes, is_pile: bool) {
        if let Some(trend) = self.trend(&sizes) {
            self.sites.push(Site { branch, sizes, trend, is_pile });
        }
    }

    fn trend(&self, sizes: &Sizes) -> Option<Trend> {
        let points = self.seconds.iter().zip(sizes);
        let points =
            points.filter_map(|(&time, size)| Some((time, size.as_ref()?.weight() as f64)));
        let is_buffer = gain(sizes).objects <= MOST_BUFFER_OBJECTS;
        trend::judge(&points.collect::<Vec<_>>(), is_buffer, self.rules)
    }
}
