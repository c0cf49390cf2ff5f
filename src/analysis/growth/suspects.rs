//! Joins the sites that are one leak, and describes each by the latest graph.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::fold::{BranchId, Folded, Kind, Measure, class_pattern, tier_of};
use super::sites::{Site, Sizes, gain};
use super::size::Size;
use super::summary::{Summary, without_growth};
use super::{Gain, Pile, Point, Suspect, Trend, stacks};
use crate::analysis::dominators::{Node, ROOT, Tier};
use crate::analysis::owners::describe::Describer;
use crate::analysis::owners::groups::Group;
use crate::analysis::owners::heap::Heap;
use crate::analysis::owners::labels::thread_pattern;
use crate::analysis::owners::rows::Row;
use crate::analysis::owners::weights::Weights;
use crate::analysis::owners::{Owner, Step, paths};

/// How many sites are described. Those that keep growing go first, and then the largest.
const MOST_SITES: usize = 64;
/// How many objects of a pile are traced to a root, to see which other sites hold it.
const MEMBERS_TRACED: usize = 5;
const MOST_NAMES: usize = 3;

pub struct Described {
    pub suspect: Suspect,
    pub sizes: Sizes,
    /// Set if strong references do not reach it.
    pub tier: Option<Tier>,
}

/// The fastest come first.
pub fn describe(
    heap: &Heap,
    folded: &Folded,
    summaries: &[Summary],
    sites: &[Site],
) -> Vec<Described> {
    if sites.is_empty() {
        return Vec::new();
    }
    let scene = Scene::new(heap, folded, sites);
    let bytes = Weights::bytes(heap.tree, None);
    let native = Weights::sparse(heap.tree, heap.labels.native_bytes());
    let describer = Describer { heap, weights: &bytes, bytes: &bytes, native: &native, depth: 1 };
    let mut suspects: Vec<_> =
        scene.leaks().iter().map(|leak| scene.suspect(&describer, summaries, leak)).collect();
    suspects.sort_by_key(|it| Reverse(gain(&it.sizes).weight()));
    suspects
}

/// The sites, by their indexes, in the latest graph.
struct Scene<'a> {
    heap: &'a Heap<'a>,
    folded: &'a Folded,
    sites: &'a [Site],
    /// The site that each branch belongs to.
    of_branch: Vec<Option<usize>>,
    /// The objects at the top of each site, in order.
    members: Vec<Vec<Node>>,
}

impl<'a> Scene<'a> {
    fn new(heap: &'a Heap<'a>, folded: &'a Folded, sites: &'a [Site]) -> Self {
        let mut of_branch = vec![None; folded.branches.len()];
        for (index, site) in sites.iter().enumerate() {
            of_branch[site.branch as usize] = Some(index);
        }
        for (id, branch) in folded.branches.iter().enumerate() {
            of_branch[id] = of_branch[id].or(branch.parent.and_then(|it| of_branch[it as usize]));
        }
        let mut scene = Self { heap, folded, sites, of_branch, members: Vec::new() };
        let mut members = vec![Vec::new(); sites.len()];
        for node in 1..heap.tree.nodes() {
            if let Some(site) = scene.site(node)
                && members[site].last().is_none_or(|&it| !heap.tree.retained(it).contains(&node))
            {
                members[site].push(node);
            }
        }
        scene.members = members;
        scene
    }

    #[inline]
    fn site(&self, node: Node) -> Option<usize> {
        self.of_branch[self.folded.of_node[node as usize] as usize]
    }

    fn weight(&self, site: usize) -> i64 {
        gain(&self.sites[site].sizes).weight()
    }

    fn tier(&self, site: usize) -> Option<Tier> {
        tier_of(self.sites[site].branch)
    }

    /// Objects that pile up under no single holder are one leak with the sites that hold them: the
    /// two indexes that have the same entries, or the threads that keep their pools.
    fn leaks(&self) -> Vec<Vec<usize>> {
        let mut chosen: Vec<_> =
            (0..self.sites.len()).filter(|&it| !self.members[it].is_empty()).collect();
        chosen.sort_by_key(|&it| (self.sites[it].trend != Trend::Growing, -self.weight(it)));
        chosen.truncate(MOST_SITES);
        let mut leaks: Vec<Vec<usize>> = chosen.iter().map(|&site| vec![site]).collect();
        for &site in chosen.iter().filter(|&&it| self.sites[it].is_pile || self.tier(it).is_some())
        {
            for holder in self.holders(site) {
                let leak_of = |site| leaks.iter().position(|leak| leak.contains(&site));
                if let Some((a, b)) = leak_of(site).zip(leak_of(holder)).filter(|(a, b)| a != b) {
                    let later = leaks.remove(a.max(b));
                    leaks[a.min(b)].extend(later);
                }
            }
        }
        leaks
    }

    /// The other sites that hold most of a few members from all over a site.
    fn holders(&self, site: usize) -> Vec<usize> {
        let members = &self.members[site];
        let sample = members.iter().step_by(members.len().div_ceil(MEMBERS_TRACED));
        let mut votes = vec![0; self.sites.len()];
        for &member in sample.clone() {
            let path = paths::path(self.heap, member, None);
            let references = path.into_iter().chain(self.heap.tree.incoming(member).take(8));
            let mut sites: Vec<_> = references.filter_map(|it| self.site(it.from)).collect();
            sites.sort_unstable();
            sites.dedup();
            sites.into_iter().for_each(|it| votes[it] += 1);
        }
        let grows = |site: usize| self.sites[site].trend == Trend::Growing;
        let is_alike = |other: usize| {
            grows(other) == grows(site)
                || self.is_glimpse_of(other, site)
                || self.is_glimpse_of(site, other)
        };
        (0..votes.len()).filter(|&it| 2 * votes[it] > sample.len() && is_alike(it)).collect()
    }

    /// Objects that come and go under a second holder are missing from their branch in some graphs,
    /// and so have no trend of their own. They may still be a part of a larger site that keeps
    /// growing, if that does not cut its series short.
    fn is_glimpse_of(&self, part: usize, whole: usize) -> bool {
        let Site { sizes, trend, .. } = &self.sites[part];
        let is_early = sizes.iter().take(sizes.len().div_ceil(3)).any(Option::is_some);
        (*trend, self.sites[whole].trend) == (Trend::TooShort, Trend::Growing)
            && is_early
            && self.weight(part) < self.weight(whole)
    }

    /// The site to name a leak by: a tier that has most of it, else its threads, else the largest.
    fn lead(&self, leak: &[usize]) -> usize {
        let whole: i64 = leak.iter().map(|&it| self.weight(it)).sum();
        let rank = |&site: &usize| {
            let is_tier = self.tier(site).is_some() && 3 * self.weight(site) >= whole;
            (is_tier, gain(&self.sites[site].sizes).threads > 0, self.weight(site))
        };
        leak.iter().copied().max_by_key(rank).expect("a leak has sites")
    }

    fn suspect(&self, describer: &Describer, summaries: &[Summary], leak: &[usize]) -> Described {
        let lead = self.lead(leak);
        let sum = |graph: usize| {
            leak.iter()
                .try_fold(Size::default(), |sum, &it| Some(sum + self.sites[it].sizes[graph]?))
        };
        let sizes: Sizes = (0..summaries.len()).map(sum).collect();
        let points = summaries.iter().zip(&sizes);
        let series: Vec<_> =
            points.filter_map(|(it, size)| Some(Point::new(it.time_ms, (*size)?))).collect();
        let first = &summaries[sizes.iter().position(Option::is_some).unwrap_or(0)];
        let before = first.measures_of(self.folded);
        let (gained, now) = (gain(&sizes), sizes[sizes.len() - 1].unwrap_or_default());
        let seconds = self.heap.file.head.time_ms.saturating_sub(first.time_ms) as f64 / 1000.0;

        let is_in = |branch: usize| self.of_branch[branch].is_some_and(|it| leak.contains(&it));
        let branches: Vec<_> = (0..before.len()).filter(|&it| is_in(it)).collect();
        let names = |name: &dyn Fn(Node, Size) -> Option<String>| {
            self.gains(&branches, &before, first.cutoff, name)
        };
        let heap = self.heap;
        let pile = |count: i64, gained: i64, names: Vec<Gain>| {
            (gained > 0).then_some(Pile { count: count as u64, gained: gained as u64, names })
        };
        let threads = names(&|node, own| {
            (own.threads > 0).then(|| thread_pattern(heap.labels.thread(node).unwrap_or_default()))
        });
        let classes = names(&|node, _| {
            Some(class_pattern(&heap.classes[heap.mirrored(node)? as usize].name))
        });
        let is_sampled = |node: Node| is_in(self.folded.of_node[node as usize] as usize);
        let is_remembered = leak.iter().all(|&it| before[self.sites[it].branch as usize].is_some());
        let is_growing = leak.iter().any(|&it| self.sites[it].trend == Trend::Growing);
        let owner = self.owner(describer, leak, lead, &before);
        // Of the first graph only the whole margin is known, and the owner's was much as it is now.
        let margin = without_growth(heap, owner.uncertain_bytes);
        let margin = margin + margin.min(first.uncertain_bytes);
        let suspect = Suspect {
            owner,
            trend: match is_growing {
                true if gained.weight() > margin as i64 => Trend::Growing,
                true => Trend::Uneven,
                false => self.sites[lead].trend,
            },
            growth_bytes: gained.bytes,
            growth_objects: gained.objects,
            growth_native_bytes: gained.native_bytes,
            growth_margin_bytes: margin + if is_remembered { 0 } else { first.cutoff as u64 },
            seconds,
            bytes_per_hour: gained.bytes as f64 * 3600.0 / seconds.max(1e-3),
            series,
            gained: names(&|node, _| Some(heap.traits(node).name.clone())),
            threads: pile(now.threads, gained.threads, threads),
            classes: pile(now.classes, gained.classes, classes),
            allocations: stacks::of(heap, first.time_ms, is_sampled),
        };
        Described { suspect, sizes, tier: self.tier(lead) }
    }

    /// What the branches gained, summed by a name that is given an example and its branch's size.
    fn gains(
        &self,
        branches: &[usize],
        before: &[Option<&Measure>],
        cutoff: i64,
        name: &dyn Fn(Node, Size) -> Option<String>,
    ) -> Vec<Gain> {
        let mut sums = FxHashMap::<String, Size>::default();
        for &id in branches {
            let branch = &self.folded.branches[id];
            let is_known = before[id].is_some() || branch.measure.all.weight() > cutoff;
            let own = branch.measure.own;
            if let Some(name) =
                (is_known && branch.example != ROOT).then(|| name(branch.example, own)).flatten()
            {
                let sum = sums.entry(name).or_default();
                *sum = *sum + own - before[id].map(|it| it.own).unwrap_or_default();
            }
        }
        let mut sums: Vec<_> = sums.into_iter().filter(|it| it.1.bytes > 0).collect();
        sums.sort_unstable_by(|a, b| (b.1.bytes, &a.0).cmp(&(a.1.bytes, &b.0)));
        let gains = sums.into_iter().take(MOST_NAMES);
        gains.map(|(name, it)| Gain { name, objects: it.objects, bytes: it.bytes }).collect()
    }

    fn owner(
        &self,
        describer: &Describer,
        leak: &[usize],
        lead: usize,
        before: &[Option<&Measure>],
    ) -> Owner {
        let tree = self.heap.tree;
        let outermost = |mut nodes: Vec<Node>| {
            nodes.sort_unstable();
            nodes.dedup_by(|inner, outer| tree.retained(*outer).contains(inner));
            nodes
        };
        let is_under = |tops: &[Node], node: Node| {
            let top = tops[..tops.partition_point(|&top| top <= node)].last();
            top.is_some_and(|&top| tree.retained(top).contains(&node))
        };
        let of_sites = |wanted: bool| {
            let sites = (0..self.sites.len()).filter(move |it| leak.contains(it) == wanted);
            sites.flat_map(|it| self.members[it].iter().copied())
        };
        let members = &self.members[lead];
        let describe = |members: &[Node], dependents: Vec<Node>, apart: Vec<Node>| {
            let group = Group { members: members.to_vec(), dependents, weight: 0 };
            let row = Row { group, within: None, tier: self.tier(lead), net_weight: 0 };
            describer.owner(&row, &outermost(apart)).1
        };
        let tops = outermost(of_sites(true).collect());
        let apart: Vec<_> = of_sites(false).filter(|&it| is_under(&tops, it)).collect();
        let mut owner = match tops
            .iter()
            .partition::<Vec<Node>, _>(|it| members.binary_search(it).is_ok())
        {
            (leading, others) if leading.is_empty() => describe(&others, leading, apart.clone()),
            (leading, others) => describe(&leading, others, apart.clone()),
        };

        // The path is to lead to what grows, which need not be what is largest.
        let Site { branch, sizes, is_pile, .. } = &self.sites[lead];
        let gained = |id: BranchId| {
            self.folded.branch(id).measure.all
                - before[id as usize].map(|it| it.all).unwrap_or_default()
        };
        let is_steady = |node: Node| {
            let id = self.folded.of_node[node as usize];
            let child = self.folded.branch(id);
            let is_part = child.parent == Some(*branch) && child.kind != Kind::Inside;
            is_part && 10 * gained(id).weight() < gain(sizes).weight()
        };
        let largest = self.folded.branch(*branch).measure.largest;
        let more = i64::from(largest) - before[*branch as usize].map_or(0, |it| it.largest.into());
        let is_one = !is_pile && more > 0 && 5 * more >= 4 * gain(sizes).objects;
        let one = members.iter().find(|&&it| is_one && tree.retained(it).len() == largest as usize);
        let members = one.map_or(&members[..], std::slice::from_ref);
        let below = members.iter().flat_map(|&it| tree.retained(it).skip(1));
        let mut steady: Vec<_> = below.filter(|&it| is_steady(it)).collect();
        steady.extend(apart.into_iter().filter(|&it| is_under(members, it)));
        let mut telling = describe(members, Vec::new(), steady);
        // What a class has besides its static fields tells nothing.
        let is_class = self.heap.mirrored(members[0]).is_some();
        let is_detail =
            |it: &Step| it.field.as_ref().is_some_and(|it| it.starts_with("java.lang.Class."));
        let detail = telling.path.iter().rposition(|it| is_class && is_detail(it));
        telling
            .path
            .truncate(detail.filter(|&at| telling.path[at].instances > 1).unwrap_or(usize::MAX));
        (owner.path, owner.other_paths, owner.name) =
            (telling.path, telling.other_paths, telling.name);
        owner.class = telling.class;
        (owner.holder, owner.kind, owner.key) = (telling.holder, telling.kind, telling.key);
        (owner.instances, owner.holder_is_example) = (telling.instances, telling.holder_is_example);
        owner
    }
}
