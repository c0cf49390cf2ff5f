//! Says which one: the name that tells an owner from others like it, and the names that divide it.

use std::cmp::Reverse;

use rustc_hash::{FxHashMap, FxHashSet};

use super::answer::{NamedShare, Split};
use super::contents::Contents;
use super::groups::Group;
use super::heap::Heap;
use super::names::{Field, Route, is_serial};
use crate::analysis::dominators::{Node, Reference};

/// Through how many of the program's objects a route may go up: from an owner, and from one of its members.
const MOST_UP: usize = 12;
const MOST_UP_FROM_MEMBER: usize = 4;
/// How many of the program's objects up its path an owner may take a name from that has no rival.
const SOLE_DISTANCE: usize = 5;
/// How many routes are tried, the shortest first.
const MOST_TRIED: usize = 200;

/// How many kinds of members are named, and from how many of each the routes are sought.
const MOST_KINDS: usize = 6;
const EXPLORED: usize = 8;
/// A route is tried on so many members by their bytes, and on as many by their number.
const SAMPLED: usize = 32;
/// How many fields are tried on all members, and how many of those are given.
const MOST_FIELDS: usize = 6;
const MOST_SPLITS: usize = 2;
const MOST_SHARES: usize = 10;
/// A split tells nothing unless one name has one part in so many of the owner.
const TELLING_SHARE: u64 = 20;

/// The name of the last object of `path`, which has the reference to blame at `blamed` or later.
pub fn name<'a>(heap: &Heap<'a>, path: &[Reference], blamed: usize) -> Option<&'a str> {
    let (names, top) = (&heap.names, path.last()?.to);
    // The field of an only object says which one by itself, unless the owner is an element in it.
    let is_only = path.get(blamed..).is_some_and(|below| match below {
        [first, rest @ ..] => {
            (heap.mirrored(first.from).is_some() || names.is_alone(first.from))
                && rest.iter().all(|it| !heap.traits(it.from).is_collection)
        }
        [] => false,
    });
    let routes =
        if is_only || names.is_alone(top) { Vec::new() } else { names.routes(top, MOST_UP) };
    let mut shared = None;
    for (route, name) in routes.iter().take(MOST_TRIED) {
        let is_id = route.end.name.ends_with("Id") && is_serial(name);
        match names.sharers(route, name).filter(|_| !is_id) {
            Some(1) if !is_serial(name) => return Some(name),
            Some(sharers) => {
                let rank = (sharers > 1, is_serial(name), sharers);
                if shared.is_none_or(|(best, _)| rank < best) {
                    shared = Some((rank, *name));
                }
            }
            None => {}
        }
    }
    shared.map(|it| it.1).or_else(|| sole_name(heap, path))
}

/// A server's only application is still one of a collection, and worth naming.
fn sole_name<'a>(heap: &Heap<'a>, path: &[Reference]) -> Option<&'a str> {
    let names = &heap.names;
    let above = path.iter().rev().take(1000).map(|it| it.to);
    let own = above.filter(|&node| !heap.traits(node).is_plumbing).take(SOLE_DISTANCE);
    own.filter(|&node| names.is_alone(node) && names.is_element(node)).find_map(|node| {
        names
            .own(node)
            .find(|it| it.0.name == "name" && names.varies(it.0) && !is_serial(it.1))
            .map(|it| it.1)
    })
}

/// The name that an object has in a field of its own, or of one that it refers to, and that no other like it has.
pub fn nearby_name<'a>(heap: &Heap<'a>, node: Node) -> Option<&'a str> {
    let names = &heap.names;
    let mut routes = names.routes(node, 0).into_iter().filter(|it| it.0.is_nearby());
    routes
        .find(|(route, name)| !is_serial(name) && names.sharers(route, name) == Some(1))
        .map(|it| it.1)
}

/// Divides the first of the `levels` of an owner that has many objects with names.
pub fn splits(heap: &Heap, contents: &Contents, levels: &[Group], whole: u64) -> Vec<Split> {
    let collections = levels.iter().filter(|level| heap.traits(level.members[0]).is_collection);
    let lower = collections.map(|level| {
        let mut kinds = contents.below(&level.members);
        kinds.truncate(MOST_KINDS);
        kinds
    });
    let mut levels = [levels[..1].to_vec()].into_iter().chain(lower).filter(|kinds| {
        let members: usize = kinds.iter().map(|it| it.members.len()).sum();
        members > 1 && 2 * kinds.iter().map(|it| it.weight).sum::<u64>() >= whole
    });
    let splitter = Splitter { heap, contents, whole };
    levels
        .find_map(|kinds| Some(splitter.splits(&kinds)).filter(|it| !it.is_empty()))
        .unwrap_or_default()
}

struct Splitter<'a, 'b> {
    heap: &'b Heap<'a>,
    contents: &'b Contents<'b>,
    whole: u64,
}

type NamedBytes<'a> = Vec<(&'a str, u64)>;

/// What a field with names promises, by the samples.
#[derive(Default)]
struct Prospect<'a> {
    /// Each with the index of its kind of members.
    routes: Vec<(usize, Vec<Route<'a>>)>,
    bytes: FxHashMap<&'a str, u64>,
}

impl<'a> Splitter<'a, '_> {
    fn splits(&self, kinds: &[Group]) -> Vec<Split> {
        let mut prospects = FxHashMap::<Field, Prospect>::default();
        for (index, kind) in kinds.iter().enumerate() {
            for (routes, bytes) in self.best_routes(kind) {
                let prospect = prospects.entry(routes[0].end).or_default();
                // A schema and a table may have their names in one field.
                let is_same_thing = prospect.routes.first().is_none_or(|first| {
                    first.1[0].bearer == routes[0].bearer
                        || bytes.iter().any(|it| prospect.bytes.contains_key(it.0))
                });
                if !is_same_thing {
                    continue;
                }
                prospect.routes.push((index, routes));
                bytes.into_iter().for_each(|it| *prospect.bytes.entry(it.0).or_default() += it.1);
            }
        }
        let promising = prospects.into_iter().filter(|it| self.is_telling(it.1.bytes.values()));
        let mut ranked = Vec::from_iter(promising.map(|(field, prospect)| {
            let by = format!("{}.{}", self.heap.classes[field.class as usize].name, field.name);
            let are_serial = prospect.bytes.keys().all(|name| is_serial(name));
            ((are_serial, prospect.routes[0].1[0].length, by), prospect)
        }));
        ranked.sort_by(|a, b| a.0.cmp(&b.0));

        let mut splits = Vec::<Split>::new();
        for ((are_serial, _, by), prospect) in ranked.into_iter().take(MOST_FIELDS) {
            if splits.len() == MOST_SPLITS || are_serial && !splits.is_empty() {
                break;
            }
            let split = self.split(kinds, by, &prospect.routes);
            splits.extend(split.filter(|new| splits.iter().all(|it| !are_alike(it, new))));
        }
        splits
    }

    /// Whether most of the owner has a name, and much of it one.
    fn is_telling<'c>(&self, bytes: impl ExactSizeIterator<Item = &'c u64> + Clone) -> bool {
        let most = bytes.clone().max().copied().unwrap_or(0);
        bytes.len() > 1
            && TELLING_SHARE * most >= self.whole
            && 2 * bytes.sum::<u64>() >= self.whole
    }

    /// For each field, the shortest route and those like it that name more samples, with the name and bytes of each.
    fn best_routes(&self, kind: &Group) -> Vec<(Vec<Route<'a>>, NamedBytes<'a>)> {
        let (names, samples) = (&self.heap.names, self.samples(kind));
        let mut best = FxHashMap::<Field, (Vec<Route>, Vec<Option<&str>>)>::default();
        let mut explored = Vec::from_iter(&samples);
        explored.sort_by_key(|it| Reverse(it.1));
        let routes = explored.into_iter().take(EXPLORED).flat_map(|it| {
            names.routes(it.0, MOST_UP_FROM_MEMBER).into_iter().take(MOST_TRIED).map(|it| it.0)
        });
        let mut routes = Vec::from_iter(routes);
        routes.sort_by_key(|route| route.length);
        let mut tried = FxHashSet::default();
        for route in routes.iter().filter(|&it| tried.insert(it)) {
            let (chosen, named) =
                best.entry(route.end).or_insert((Vec::new(), vec![None; samples.len()]));
            if chosen.first().is_none_or(|first| first.is_like(route)) {
                let (mut name, known) = (names.follower(route), named.iter().flatten().count());
                let unnamed = named.iter_mut().zip(&samples).filter(|it| it.0.is_none());
                unnamed.for_each(|(named, sample)| *named = name(sample.0));
                chosen.extend((named.iter().flatten().count() > known).then(|| route.clone()));
            }
        }
        let with_bytes = best.into_values().filter(|it| !it.0.is_empty()).map(|(routes, named)| {
            (
                routes,
                named
                    .into_iter()
                    .zip(&samples)
                    .filter_map(|(it, sample)| Some((it?, sample.1)))
                    .collect(),
            )
        });
        with_bytes.collect()
    }

    /// Members from all over, each with the bytes that it stands for.
    fn samples(&self, Group { members, weight, .. }: &Group) -> Vec<(Node, u64)> {
        let (interval, stride) = (weight / SAMPLED as u64 + 1, members.len().div_ceil(SAMPLED));
        let (mut samples, mut sum) = (Vec::new(), interval / 2);
        for (at, &member) in members.iter().enumerate() {
            sum += self.contents.weight(member);
            if sum >= interval || at % stride == 0 {
                samples.push((member, sum - sum % interval));
                sum %= interval;
            }
        }
        samples
    }

    fn split(
        &self,
        kinds: &[Group],
        by: String,
        routes: &[(usize, Vec<Route<'a>>)],
    ) -> Option<Split> {
        let mut sums = FxHashMap::<&str, (u64, u64)>::default();
        for (index, alike) in routes {
            let mut followers = Vec::from_iter(alike.iter().map(|it| self.heap.names.follower(it)));
            for &member in &kinds[*index].members {
                if let Some(name) = followers.iter_mut().find_map(|name| name(member)) {
                    let (bytes, instances) = sums.entry(name).or_default();
                    *bytes += self.contents.weight(member);
                    *instances += u64::from(*index == routes[0].0);
                }
            }
        }
        if !self.is_telling(sums.values().map(|it| &it.0)) {
            return None;
        }
        let mut sums = Vec::from_iter(sums);
        sums.sort_unstable_by_key(|&(name, (bytes, _))| (Reverse(bytes), name));
        let others = sums.split_off(sums.len().min(MOST_SHARES));
        let shares = sums.into_iter().map(|(name, (retained_bytes, instances))| NamedShare {
            name: name.into(),
            instances,
            retained_bytes,
        });
        let (other_names, other_bytes) =
            (others.len() as u64, others.iter().map(|it| it.1.0).sum());
        Some(Split { by, shares: shares.collect(), other_names, other_bytes })
    }
}

/// Whether they are the same division, under the same names or under others.
fn are_alike(a: &Split, b: &Split) -> bool {
    a.shares.iter().zip(&b.shares).all(|(a, b)| {
        a.name == b.name || 20 * a.retained_bytes.abs_diff(b.retained_bytes) <= a.retained_bytes
    })
}
