//! Follows the growth of each field up to its cause.
//!
//! `Session.payload` grows only because there are ever more `Session`s, so the blame passes to the
//! fields that hold ever more of those, in proportion, and from there on up. It stops at a field
//! whose owners do not multiply: a static field, or a field of a singleton. A static field
//! multiplies too when its class is loaded again and again; then the blame passes to whatever keeps
//! those loaders alive.

use std::collections::{BTreeSet, HashMap};

use super::history::{ClassId, FieldId, History, Series};
use crate::analysis::place::PlaceKind;

/// A smaller share of a field's growth is not followed.
const LEAST_SHARE: f64 = 0.02;
const LONGEST_CHAIN: usize = 32;

/// A part of the growth of one field, and the field that is to blame for it.
pub struct Flow {
    /// From the field that grows to the one to blame.
    pub chain: Vec<FieldId>,
    /// The share of the first field's growth.
    pub share: f64,
    /// If others hold some of the owners, the hours that the blamed field took to gather its own.
    pub age: Option<f64>,
    /// The class of the leaked loaders that the chain passes through.
    pub loader: Option<ClassId>,
    /// If the chain ends at the start of a linked structure, the other fields that point into it.
    pub rivals: Vec<FieldId>,
}

/// What a field is part of.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Owners {
    Instances(ClassId),
    /// The loaders of this class, with the classes that they define.
    Loaders(ClassId),
}

/// A field that holds some owners.
#[derive(Clone, Copy)]
struct Parent {
    field: FieldId,
    count: f64,
    per_hour: f64,
}

pub struct Blame<'a> {
    history: &'a History<'a>,
    /// For each class of loader that multiplies, the class that it defines most often.
    leaked_loaders: HashMap<ClassId, ClassId>,
    /// The fields that hold each kind of owner, those that gain fastest first.
    parents: HashMap<Owners, Vec<Parent>>,
    flows: Vec<Flow>,
}

/// The way up from one field so far.
#[derive(Clone)]
struct Trail {
    chain: Vec<FieldId>,
    passed: Vec<Owners>,
    share: f64,
    age: Option<f64>,
}

impl<'a> Blame<'a> {
    pub fn new(history: &'a History<'a>) -> Self {
        let mut leaked_loaders = HashMap::new();
        for (id, class) in history.classes.iter().enumerate() {
            if let (Some(loader), Some(_)) = (class.loader, class.copies.trend) {
                let most: &mut ClassId = leaked_loaders.entry(loader).or_insert(id);
                if class.copies.now > history.classes[*most].copies.now {
                    *most = id;
                }
            }
        }
        Self { history, leaked_loaders, parents: HashMap::new(), flows: Vec::new() }
    }

    /// The class that the leaked loaders of class `loader` define again and again.
    pub fn reloaded_class(&self, loader: ClassId) -> ClassId {
        self.leaked_loaders[&loader]
    }

    pub fn flows(&mut self) -> Vec<Flow> {
        for (id, field) in self.history.fields.iter().enumerate() {
            if field.bytes.trend.is_some() {
                self.follow(Trail { chain: vec![id], passed: Vec::new(), share: 1.0, age: None });
            }
        }
        std::mem::take(&mut self.flows)
    }

    fn follow(&mut self, mut trail: Trail) {
        let field = trail.chain[trail.chain.len() - 1];
        let Some(owners) = self.owners(field).filter(|_| trail.chain.len() < LONGEST_CHAIN) else {
            return self.end(trail, Vec::new());
        };
        let (own, explained) = self.split(field, owners);
        self.end(Trail { share: trail.share * own, ..trail.clone() }, Vec::new());
        trail.share *= explained;
        if trail.share < LEAST_SHARE {
            return;
        }
        trail.passed.push(owners);
        let gaining = self.outside(owners, &trail, true);
        if gaining.is_empty() {
            return self.leave_cycle(trail);
        }
        let total: f64 = gaining.iter().map(|parent| parent.per_hour).sum();
        let steady: f64 = self.outside(owners, &trail, false).iter().map(|p| p.count).sum();
        let shared = gaining.len() > 1 || steady > gaining[0].count * 0.02 || trail.age.is_some();
        for (rank, parent) in gaining.into_iter().enumerate() {
            let mut next = trail.clone();
            next.chain.push(parent.field);
            next.share *= parent.per_hour / total;
            next.age = shared.then(|| parent.count / parent.per_hour);
            if next.share >= LEAST_SHARE {
                self.follow(next);
            } else if rank == 0 {
                // The owners are scattered over so many fields that none of them stands out.
                return self.end(trail, Vec::new());
            }
        }
    }

    /// The owners are gained only by each other, as the nodes of a list are. The blame goes to the
    /// field that leads into the structure, even if it holds just one node.
    fn leave_cycle(&mut self, mut trail: Trail) {
        let top = trail.passed[trail.passed.len() - 1];
        let gainers: Vec<FieldId> =
            self.parents(top).iter().filter(|p| p.per_hour > 0.0).map(|p| p.field).collect();
        let closes = |owners: &Owners| gainers.iter().any(|&f| self.owners(f) == Some(*owners));
        let start = trail.passed.iter().position(closes).unwrap_or(trail.passed.len() - 1);
        let cycle = trail.passed[start..].to_vec();
        for gaining in [true, false] {
            let mut entries: Vec<Parent> =
                cycle.iter().flat_map(|&owners| self.outside(owners, &trail, gaining)).collect();
            let is_root = |entry: &Parent| self.history.fields[entry.field].owner.is_none();
            entries.sort_by_key(is_root);
            let Some((entry, rivals)) = entries.split_first() else { continue };
            trail.chain.push(entry.field);
            if gaining {
                return self.follow(trail);
            }
            return self.end(trail, rivals.iter().take(5).map(|rival| rival.field).collect());
        }
        self.end(trail, Vec::new());
    }

    fn end(&mut self, Trail { chain, passed, share, age }: Trail, rivals: Vec<FieldId>) {
        let loader = passed.iter().find_map(|owners| match owners {
            Owners::Loaders(loader) => Some(*loader),
            Owners::Instances(_) => None,
        });
        if share >= LEAST_SHARE {
            self.flows.push(Flow { chain, share, age, loader, rivals });
        }
    }

    fn owners(&self, field: FieldId) -> Option<Owners> {
        let field = &self.history.fields[field];
        let (id, classes) = (field.owner?, &self.history.classes);
        let class = &classes[id];
        if field.place.kind == PlaceKind::Static {
            return class.copies.trend.and(class.loader).map(Owners::Loaders);
        }
        let most_leaked = || {
            let loaders = self.leaked_loaders.iter();
            loaders.max_by_key(|&(loader, class)| (classes[*class].copies.now, loader))
        };
        Some(match class.name {
            _ if self.leaked_loaders.contains_key(&id) => Owners::Loaders(id),
            "java.lang.Class" => {
                most_leaked().map_or(Owners::Instances(id), |l| Owners::Loaders(*l.0))
            }
            _ => Owners::Instances(id),
        })
    }

    /// The share of a field's growth that comes from more in each owner, and the share that comes
    /// from owners that some field keeps gaining. The rest is owners that come and go.
    fn split(&mut self, field: FieldId, owners: Owners) -> (f64, f64) {
        let Owners::Instances(class) = owners else { return (0.0, 1.0) };
        let parents = self.parents(owners).to_vec();
        let History { classes, fields, .. } = self.history;
        let (field, population) = (&fields[field], &classes[class].instances);
        let held: f64 = parents.iter().map(|parent| parent.count).sum();
        if held < population.now as f64 / 2.0 {
            return (1.0, 0.0);
        }
        // A field on the way up need not grow in bytes itself.
        let of_held = || field.held.values().find_map(|held| held.instances.trend);
        let Some(trend) = field.bytes.trend.or_else(of_held) else { return (1.0, 0.0) };
        let change = |series: &Series| series.change(trend.from, trend.to).max(0.0);
        let pace = |change: f64, series: &Series| change.max(0.01) / series.now.max(1) as f64;
        let explained_by = |more_owners: f64| {
            let bytes = pace(change(&field.bytes), &field.bytes);
            let mut share = pace(more_owners, population) / bytes;
            // New owners may be larger than the old, or the only ones in which the field is set.
            if let Some(containers) = field.held.get(&field.container).map(|held| &held.instances) {
                let objects = pace(change(&field.objects), &field.objects);
                share = share.max(pace(change(containers).min(more_owners), containers) / objects);
            }
            match share {
                _ if more_owners == 0.0 => 0.0,
                0.5.. => 1.0,
                ..0.1 => 0.0,
                share => share,
            }
        };
        let gaining = parents.iter().filter(|parent| parent.per_hour > 0.0);
        let gained = gaining.map(|parent| change(&fields[parent.field].held[&class].instances));
        let gained: f64 = gained.sum();
        // A step in the number of owners does not explain growth that goes on.
        let all = gained.max(population.trend.map_or(0.0, |_| change(population)));
        // Which link of a linked structure is charged with a node is a matter of chance.
        let links = parents.iter().filter(|parent| fields[parent.field].owner == Some(class));
        let is_linked = links.map(|link| link.count).sum::<f64>() >= held / 4.0;
        let gained = if is_linked { all } else { gained };
        let explained = explained_by(all);
        // A little more or less in the other holders does not reduce the leak.
        (1.0 - explained, if gained >= all * 0.9 { explained } else { explained * gained / all })
    }

    /// The holders of `owners`, gaining or not, that the trail has not been through.
    fn outside(&mut self, owners: Owners, trail: &Trail, gaining: bool) -> Vec<Parent> {
        self.parents(owners);
        let is_new = |parent: &&Parent| {
            self.owners(parent.field).is_none_or(|owners| !trail.passed.contains(&owners))
        };
        let parents = self.parents[&owners].iter().filter(|p| (p.per_hour > 0.0) == gaining);
        parents.filter(is_new).take(64).copied().collect()
    }

    fn parents(&mut self, owners: Owners) -> &[Parent] {
        if !self.parents.contains_key(&owners) {
            let mut parents = match owners {
                Owners::Instances(class) => self.holders_of(class).collect(),
                Owners::Loaders(loader) => self.keepers_of(loader),
            };
            parents.sort_by(|a, b| {
                b.per_hour.total_cmp(&a.per_hour).then(b.count.total_cmp(&a.count))
            });
            self.parents.insert(owners, parents);
        }
        &self.parents[&owners]
    }

    fn holders_of(&self, class: ClassId) -> impl Iterator<Item = Parent> + '_ {
        self.history.classes[class].held_by.iter().map(move |&field| {
            let instances = &self.history.fields[field].held[&class].instances;
            Parent { field, count: instances.now as f64, per_hour: instances.per_hour() }
        })
    }

    /// A loader lives as long as anything outside it holds it, one of its classes, or an instance.
    fn keepers_of(&self, loader: ClassId) -> Vec<Parent> {
        let History { classes, fields, .. } = self.history;
        let reloaded = |id: &ClassId| {
            classes[*id].loader == Some(loader) && classes[*id].copies.trend.is_some()
        };
        let mirror = self.history.class_id("java.lang.Class");
        let inside = |field: FieldId| {
            let is_part = |id| reloaded(&id) || id == loader || Some(id) == mirror;
            // Loaders of other kinds gain classes too, but only their own.
            let is_loader_s = fields[field].place.declared_in == Some("java.lang.ClassLoader");
            is_loader_s || fields[field].owner.is_some_and(is_part)
        };
        let parts = (0..classes.len()).filter(reloaded).chain([loader]).chain(mirror);
        let mut seen = BTreeSet::new();
        let mut keepers: Vec<Parent> = parts
            .flat_map(|part| self.holders_of(part))
            .filter(|parent| {
                parent.per_hour > 0.0 && !inside(parent.field) && seen.insert(parent.field)
            })
            .collect();
        // The VM's own tables and weak caches point to every loader, leaked or not.
        let named = |parent: &Parent| {
            let kind = fields[parent.field].place.kind;
            kind != PlaceKind::Root && !kind.is_collectable()
        };
        if keepers.iter().any(named) {
            keepers.retain(named);
        }
        keepers
    }
}
