//! Joins the candidates that are one leak, and describes each by the latest graph.

use rustc_hash::FxHashMap;

use super::answer::{Evidence, Gain, Increase, Point, Suspect};
use super::candidates::Candidate;
use super::fold::{BranchId, Folded, Kind, Measure, class_pattern, tier_of};
use super::judge::Judge;
use super::size::{Size, Sizes, gain};
use super::stacks;
use super::summary::without_growth;
use crate::analysis::dominators::{Node, ROOT, Tier};
use crate::analysis::owners::describe::Describer;
use crate::analysis::owners::groups::Group;
use crate::analysis::owners::heap::Heap;
use crate::analysis::owners::labels::thread_pattern;
use crate::analysis::owners::rows::Row;
use crate::analysis::owners::weights::Weights;
use crate::analysis::owners::{Owner, Step, paths};
use crate::analysis::trend::{Judgement, Trend};

/// How many candidates are described. Those that keep growing go first, and then the largest.
const MOST_CANDIDATES: usize = 64;
/// The same for the changes between two graphs, where a budget may depend on their sum.
const MOST_CHANGES: usize = 2000;
/// How many objects that accumulate are traced to a root, to see which other candidates hold it.
const MEMBERS_TRACED: usize = 5;
const MOST_NAMES: usize = 3;

/// Each comes with its sizes.
pub fn describe(
    heap: &Heap,
    folded: &Folded,
    judge: &Judge,
    candidates: &[Candidate],
) -> Vec<(Suspect, Sizes)> {
    if candidates.is_empty() {
        return Vec::new();
    }
    let latest = Latest::new(heap, folded, candidates);
    let bytes = Weights::bytes(heap.tree, None);
    let describer = Describer { heap, weights: &bytes, bytes: &bytes, depth: 1 };
    // What one field is to blame for is one suspect, however many branches it has.
    let field = |it: &Suspect| (it.owner.holder.clone(), it.owner.name.clone(), it.judgement.trend);
    let mut all = Vec::<(Vec<usize>, (Suspect, Sizes))>::new();
    for leak in latest.leaks(MOST_CANDIDATES) {
        let described = latest.suspect(&describer, judge, &leak);
        match all.iter_mut().find(|(_, (known, _))| field(known) == field(&described.0)) {
            Some((whole, known)) => {
                whole.extend(leak);
                *known = latest.suspect(&describer, judge, whole);
            }
            None => all.push((leak, described)),
        }
    }
    all.into_iter().map(|it| it.1).collect()
}

/// The same without a trend: the indexes of the candidates that have one cause, and their owner.
/// `before` is what each branch has in the other graph.
pub fn owners(
    heap: &Heap,
    folded: &Folded,
    candidates: &[Candidate],
    before: &[Option<&Measure>],
) -> Vec<(Vec<usize>, Owner)> {
    let (latest, bytes) = (Latest::new(heap, folded, candidates), Weights::bytes(heap.tree, None));
    let describer = Describer { heap, weights: &bytes, bytes: &bytes, depth: 1 };
    let owner = |leak: &[usize]| latest.owner(&describer, leak, latest.lead(leak), before);
    latest.leaks(MOST_CHANGES).into_iter().map(|leak| (leak.clone(), owner(&leak))).collect()
}

/// The candidates, by their indexes, in the latest graph.
struct Latest<'a> {
    heap: &'a Heap<'a>,
    folded: &'a Folded,
    candidates: &'a [Candidate],
    /// The candidate that each branch belongs to.
    of_branch: Vec<Option<usize>>,
    /// The objects at the top of each candidate, in order.
    members: Vec<Vec<Node>>,
}

impl<'a> Latest<'a> {
    fn new(heap: &'a Heap<'a>, folded: &'a Folded, candidates: &'a [Candidate]) -> Self {
        let mut of_branch = vec![None; folded.branches.len()];
        for (index, candidate) in candidates.iter().enumerate() {
            of_branch[candidate.branch as usize] = Some(index);
        }
        for (id, branch) in folded.branches.iter().enumerate() {
            of_branch[id] = of_branch[id].or(branch.parent.and_then(|it| of_branch[it as usize]));
        }
        let mut latest = Self { heap, folded, candidates, of_branch, members: Vec::new() };
        let mut members = vec![Vec::new(); candidates.len()];
        for node in 1..heap.tree.nodes() {
            if let Some(candidate) = latest.candidate(node)
                && members[candidate]
                    .last()
                    .is_none_or(|&it| !heap.tree.retained(it).contains(&node))
            {
                members[candidate].push(node);
            }
        }
        latest.members = members;
        latest
    }

    #[inline]
    fn candidate(&self, node: Node) -> Option<usize> {
        self.of_branch[self.folded.of_node[node as usize] as usize]
    }

    fn weight(&self, candidate: usize) -> i64 {
        self.candidates[candidate].judgement.gain as i64
    }

    fn trend(&self, candidate: usize) -> Trend {
        self.candidates[candidate].judgement.trend
    }

    fn tier(&self, candidate: usize) -> Option<Tier> {
        tier_of(self.candidates[candidate].branch)
    }

    /// Objects that accumulate under no single holder are one leak with the candidates that hold them: the
    /// two indexes that have the same entries, or the threads that keep their pools.
    fn leaks(&self, most: usize) -> Vec<Vec<usize>> {
        let mut chosen: Vec<_> =
            (0..self.candidates.len()).filter(|&it| !self.members[it].is_empty()).collect();
        chosen.sort_by_key(|&it| {
            (self.trend(it) != Trend::Growing, self.trend(it).is_cleared(), -self.weight(it))
        });
        chosen.truncate(most);
        let mut leaks: Vec<Vec<usize>> = chosen.iter().map(|&candidate| vec![candidate]).collect();
        for &candidate in
            chosen.iter().filter(|&&it| self.candidates[it].accumulates || self.tier(it).is_some())
        {
            for holder in self.holders(candidate) {
                let leak_of = |candidate| leaks.iter().position(|leak| leak.contains(&candidate));
                if let Some((a, b)) =
                    leak_of(candidate).zip(leak_of(holder)).filter(|(a, b)| a != b)
                {
                    let later = leaks.remove(a.max(b));
                    leaks[a.min(b)].extend(later);
                }
            }
        }
        leaks
    }

    /// The other candidates that hold most of a few members from all over a candidate.
    fn holders(&self, candidate: usize) -> Vec<usize> {
        let members = &self.members[candidate];
        let sample = members.iter().step_by(members.len().div_ceil(MEMBERS_TRACED));
        let mut votes = vec![0; self.candidates.len()];
        for &member in sample.clone() {
            let path = paths::path(self.heap, member, None);
            let references = path.into_iter().chain(self.heap.tree.incoming(member).take(8));
            let mut candidates: Vec<_> =
                references.filter_map(|it| self.candidate(it.from)).collect();
            candidates.sort_unstable();
            candidates.dedup();
            candidates.into_iter().for_each(|it| votes[it] += 1);
        }
        let grows = |candidate: usize| self.trend(candidate) == Trend::Growing;
        let is_alike = |other: usize| {
            grows(other) == grows(candidate)
                || self.is_part_of(other, candidate)
                || self.is_part_of(candidate, other)
        };
        (0..votes.len()).filter(|&it| 2 * votes[it] > sample.len() && is_alike(it)).collect()
    }

    /// Objects that come and go under a second holder are missing from their branch in some graphs,
    /// and so have no trend of their own. They may still be a part of a larger candidate that keeps
    /// growing, if that does not cut its series short.
    fn is_part_of(&self, part: usize, whole: usize) -> bool {
        let sizes = &self.candidates[part].sizes;
        let is_early = sizes.iter().take(sizes.len().div_ceil(3)).any(Option::is_some);
        (self.trend(part), self.trend(whole)) == (Trend::TooShort, Trend::Growing)
            && is_early
            && self.weight(part) < self.weight(whole)
    }

    /// The candidate to name a leak by: a tier that has most of it, else its threads, else the largest.
    fn lead(&self, leak: &[usize]) -> usize {
        let whole: i64 = leak.iter().map(|&it| self.weight(it)).sum();
        let rank = |&candidate: &usize| {
            let is_tier = self.tier(candidate).is_some() && 3 * self.weight(candidate) >= whole;
            (is_tier, gain(&self.candidates[candidate].sizes).threads > 0, self.weight(candidate))
        };
        leak.iter().copied().max_by_key(rank).expect("a leak has candidates")
    }

    fn suspect(&self, describer: &Describer, judge: &Judge, leak: &[usize]) -> (Suspect, Sizes) {
        let (lead, summaries) = (self.lead(leak), judge.summaries);
        let last = summaries[summaries.len() - 1];
        let sum = |graph: usize| {
            leak.iter()
                .try_fold(Size::default(), |sum, &it| Some(sum + self.candidates[it].sizes[graph]?))
        };
        let sizes: Sizes = (0..summaries.len()).map(sum).collect();
        let points = summaries.iter().zip(&sizes);
        let series: Vec<_> =
            points.filter_map(|(it, size)| Some(Point::new(it.time_ms, (*size)?.bytes))).collect();
        let first = summaries[sizes.iter().position(Option::is_some).unwrap_or(0)];
        let before = first.measures_of(self.folded);
        let (gained, now) = (gain(&sizes), sizes[sizes.len() - 1].unwrap_or_default());

        let is_in = |branch: usize| self.of_branch[branch].is_some_and(|it| leak.contains(&it));
        let branches: Vec<_> = (0..before.len()).filter(|&it| is_in(it)).collect();
        let names = |name: &dyn Fn(Node, Size) -> Option<String>| {
            self.gains(&branches, &before, first.cutoff, name)
        };
        let heap = self.heap;
        let increase = |count: i64, gained: i64, mut names: Vec<Gain>| {
            names.truncate(MOST_NAMES);
            (gained > 0).then_some(Increase { count: count as u64, gained: gained as u64, names })
        };
        let threads = names(&|node, own| {
            (own.threads > 0).then(|| thread_pattern(heap.labels.thread(node).unwrap_or_default()))
        });
        let classes = names(&|node, _| {
            Some(class_pattern(&heap.classes[heap.mirrored(node)? as usize].name))
        });
        let is_sampled = |node: Node| is_in(self.folded.of_node[node as usize] as usize);
        let is_remembered =
            leak.iter().all(|&it| before[self.candidates[it].branch as usize].is_some());
        let owner = self.owner(describer, leak, lead, &before);
        // Of the first graph only the whole margin is known, and the owner's was much as it is now.
        let margin = without_growth(heap, owner.uncertain_bytes);
        let margin = margin + margin.min(first.uncertain_bytes);

        let mut gains = names(&|node, _| Some(heap.traits(node).name.clone()));
        let holds = branches.iter().map(|&it| self.folded.branches[it].example);
        let holds = holds.filter(|&it| it != ROOT).map(|it| heap.traits(it).name.clone()).collect();
        gains.truncate(MOST_NAMES);
        let mut judgement = self.judgement(leak, lead);
        // Objects that have only come from another owner are not new, and there are as many as before.
        let more =
            |it: &Gain| (last.bytes_of_class(&it.name) - first.bytes_of_class(&it.name)).abs();
        let is_as_many =
            4 * gains.iter().map(more).sum::<i64>() < gains.iter().map(|it| it.bytes).sum();
        let is_old = 2.0 * gained.ages.bytes() < gained.bytes as f64;
        let is_on_heap = 2 * gained.bytes >= gained.weight() && self.tier(lead).is_none();
        if is_as_many && is_old && is_on_heap && !judgement.trend.is_cleared() {
            judgement = Judgement { trend: Trend::Moved, bound: 0.0, ..judgement };
        }
        let share = |bytes: i64| (bytes as f64 / gained.weight().max(1) as f64).clamp(0.0, 1.0);
        let heap_share = if gained.weight() == gained.bytes { 1.0 } else { share(gained.bytes) };
        let suspect = Suspect {
            growth_objects: gained.objects,
            growth_native_bytes: gained.native_bytes,
            growth_margin_bytes: margin + if is_remembered { 0 } else { first.cutoff as u64 },
            bytes_per_hour: judgement.per_second() * heap_share * 3600.0,
            native_bytes_per_hour: judgement.per_second() * share(gained.native_bytes) * 3600.0,
            trend: judgement.weighed(judge.least, margin as f64),
            gained: gains,
            threads: increase(now.threads, gained.threads, threads),
            classes: increase(now.classes, gained.classes, classes),
            allocations: stacks::with_blocks(heap, first.time_ms, is_sampled),
            is_collectable: self.tier(lead) == Some(Tier::Soft),
            holds,
            ..Suspect::new(Evidence::Graphs, owner, series, judgement)
        };
        (suspect, sizes)
    }

    /// That of the lead, unless another part keeps growing, with the gain of all parts.
    fn judgement(&self, leak: &[usize], lead: usize) -> Judgement {
        let parts = || leak.iter().map(|&it| self.candidates[it].judgement);
        let growing = parts().find(|it| it.trend == Trend::Growing);
        let main = growing.unwrap_or(self.candidates[lead].judgement);
        let gain = parts().map(|it| it.per_second()).sum::<f64>() * main.seconds;
        let bounds = parts().map(|it| it.bound).filter(|it| it.is_finite());
        Judgement { gain, bound: bounds.fold(main.bound, f64::max), ..main }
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
        let gains = sums.into_iter();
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
        let of_candidates = |wanted: bool| {
            let candidates =
                (0..self.candidates.len()).filter(move |it| leak.contains(it) == wanted);
            candidates.flat_map(|it| self.members[it].iter().copied())
        };
        let members = &self.members[lead];
        let describe = |members: &[Node], dependents: Vec<Node>, apart: Vec<Node>| {
            let group = Group { members: members.to_vec(), dependents, weight: 0 };
            let row = Row { group, within: None, tier: self.tier(lead), net_weight: 0 };
            describer.owner(&row, &outermost(apart)).1
        };
        let tops = outermost(of_candidates(true).collect());
        let apart: Vec<_> = of_candidates(false).filter(|&it| is_under(&tops, it)).collect();
        let mut owner = match tops
            .iter()
            .partition::<Vec<Node>, _>(|it| members.binary_search(it).is_ok())
        {
            (leading, others) if leading.is_empty() => describe(&others, leading, apart.clone()),
            (leading, others) => describe(&leading, others, apart.clone()),
        };

        // The path is to lead to what grows, which need not be what is largest.
        let Candidate { branch, sizes, accumulates, .. } = &self.candidates[lead];
        let gained = |id: BranchId| {
            self.folded.branch(id).measure.all
                - before[id as usize].map(|it| it.all).unwrap_or_default()
        };
        let is_steady = |node: Node| {
            let id = self.folded.of_node[node as usize];
            let child = self.folded.branch(id);
            let is_part = child.parent == Some(*branch) && child.kind != Kind::Inside;
            let change = gain(sizes).weight();
            is_part && 10 * gained(id).weight().abs() < change.abs()
        };
        let largest = self.folded.branch(*branch).measure.largest;
        let more = i64::from(largest) - before[*branch as usize].map_or(0, |it| it.largest.into());
        let is_one = !accumulates && more > 0 && 5 * more >= 4 * gain(sizes).objects;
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
