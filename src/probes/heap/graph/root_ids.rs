//! The roots of a graph, its threads and its samples, with the ids of their objects.
//!
//! The collector has shown all roots in the pause of the census's moment. Those that the program changes
//! are read again in the graph's own pause, and the earlier ones then count only if that was cut short.

use super::classes::Classes;
use super::scanner::Scanner;
use crate::graph::{self, Id, RootKind, Thread};
use crate::probes::heap::live_set::LiveSet;
use crate::probes::heap::roots::{Root, RootSet};
use crate::probes::heap::stop::Stop;

pub struct RootIds<'a> {
    first: &'a RootSet,
    last: Option<RootSet>,
    /// For the last set and for the first: the ids of its roots and then of its threads, or 0.
    ids: [Vec<Id>; 2],
    samples: Vec<Id>,
    /// Whether the first set counts in any case, so that what the program drops meanwhile has an owner.
    keeps_first: bool,
}

impl<'a> RootIds<'a> {
    pub fn new(first: &'a RootSet, keeps_first: bool) -> Self {
        Self { first, last: None, ids: Default::default(), samples: Vec::new(), keeps_first }
    }

    /// Starts over, with the roots of a pause if there are any.
    pub fn start_round(&mut self, last: Option<RootSet>) {
        *self = Self { last, ..Self::new(self.first, self.keeps_first) };
    }

    /// Whether the last set is whole, and of one moment.
    pub fn has_all(&self) -> bool {
        self.is_last_whole() && self.last.as_ref().is_some_and(|set| !set.is_pieced)
    }

    fn is_last_whole(&self) -> bool {
        self.last.as_ref().is_some_and(|set| !set.are_incomplete)
    }

    fn needs_first(&self) -> bool {
        self.keeps_first || !self.is_last_whole()
    }

    fn sets(&self) -> impl Iterator<Item = (usize, &RootSet)> {
        self.last.iter().map(|set| (0, set)).chain([(1, self.first)])
    }

    /// The set that the samples come from.
    fn latest(&self) -> &RootSet {
        self.last.as_ref().unwrap_or(self.first)
    }

    /// Finds one more id. False if there is none.
    pub fn step(&mut self, classes: &Classes, scanner: &mut Scanner, live: &LiveSet) -> bool {
        let is_open = |&(index, set): &(usize, &RootSet)| {
            self.ids[index].len() < set.roots.len() + set.threads.len()
        };
        let Some((index, set)) = self.sets().find(is_open) else {
            return self.find_sample(scanner, live);
        };
        let at = self.ids[index].len();
        let root = set.roots.get(at).copied().unwrap_or_else(|| Root {
            kind: RootKind::Thread,
            ..Root::unknown(set.threads[at - set.roots.len()])
        });
        let is_of_vm = matches!(root.kind, RootKind::Vm | RootKind::ClassData | RootKind::Code);
        let is_superseded = index == 1 && !self.needs_first() && !is_of_vm;
        let id = match root.target == 0 || is_superseded || classes.has_handle(root.slot) {
            true => None,
            false => id_of(set.epoch, root, scanner, live),
        };
        self.ids[index].push(id.unwrap_or(0));
        true
    }

    /// A sample keeps nothing alive, so its object has an id only if something else has led to it.
    fn find_sample(&mut self, scanner: &Scanner, live: &LiveSet) -> bool {
        let set = self.latest();
        let address = set.samples.as_ref().and_then(|it| it.address(self.samples.len()));
        let id = address.map(|it| match live.is_fixed(it) || live.loose_array(it).is_some() {
            true => scanner.output.id(it),
            false => scanner.unmarked.known(it).filter(|_| set.epoch == live.epoch()).unwrap_or(0),
        });
        self.samples.extend(id);
        id.is_some()
    }

    pub fn write(&self, scanner: &mut Scanner, live: &mut LiveSet) -> Result<(), Stop> {
        let (output, mut first_thread) = (&mut scanner.output, 0);
        for (index, set) in self.sets() {
            let (roots, threads) = self.ids[index].split_at(set.roots.len());
            let is_needed = index == 0 || self.needs_first();
            for ((number, &object), &address) in (first_thread..).zip(threads).zip(&set.threads) {
                if is_needed && address != 0 {
                    output.encoder.thread(&Thread { number, name: String::new(), object });
                }
            }
            for (&object, root) in roots.iter().zip(&set.roots).filter(|it| *it.0 != 0) {
                let thread = root.thread.map(|number| first_thread + number);
                let method = root.method.map(|index| set.methods[index as usize].clone());
                output.encoder.root(&graph::Root { object, kind: root.kind, thread, method });
                output.make_way(live)?;
            }
            first_thread += threads.len() as u32;
        }
        let Some(samples) = &self.latest().samples else { return Ok(()) };
        let mut writer = samples.writer(&mut output.encoder);
        for (&id, (_, sample)) in self.samples.iter().zip(samples.iter()).filter(|it| *it.0 != 0) {
            writer.write(id, sample, &mut output.encoder);
            output.make_way(live)?;
        }
        Ok(())
    }
}

/// `None` if a young GC has moved the object since `epoch`, or if the root keeps nothing alive.
fn id_of(epoch: u32, root: Root, scanner: &mut Scanner, live: &LiveSet) -> Option<Id> {
    if live.loose_array(root.target).is_some() && epoch != live.epoch() {
        return Some(scanner.output.id(root.target));
    }
    // SAFETY: a root of the set with that epoch.
    let object = unsafe { live.found_in(epoch, root.target) }?;
    // Up to JDK 10 a full GC also updates the VM's tables of classes and of protection domains.
    let class = (root.kind == RootKind::ClassData)
        .then(|| scanner.layouts.of(object, &mut scanner.output.encoder));
    let is_weak = class.is_some_and(|class| scanner.layouts.all[class as usize].is_class_data);
    (!is_weak).then(|| scanner.id(live, object))
}
