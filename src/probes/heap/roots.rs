//! Where the GC roots point, as the collector's root closures show it, and what they are.

use std::ops::Range;
use std::sync::Mutex;

use rustc_hash::FxHashMap;

use crate::graph::RootKind;
use crate::hotspot::{Objects, Outline, Place, RootPlaces, Survey};
use crate::probes::allocations::{self, LiveSamples};
use crate::probes::lock;

/// The most roots in a list, and in a set. What only later ones hold is unattributed.
const CAPACITY: usize = 1 << 20;
const SET_CAPACITY: usize = 1 << 22;
/// Lists that workers choose from by their closure's address, so that they seldom share one.
const LISTS: usize = 16;

/// The slots and the targets of roots in the pause numbered `pause`.
#[derive(Default)]
#[repr(align(64))]
struct List {
    pause: u64,
    roots: Vec<[usize; 2]>,
    has_overflowed: bool,
}

/// The roots of the latest pause that showed any.
#[derive(Default)]
pub struct Roots {
    lists: [Mutex<List>; LISTS],
    described: Mutex<Option<(u64, RootSet)>>,
}

/// The roots of one pause.
#[derive(Default)]
pub struct RootSet {
    pub roots: Vec<Root>,
    /// The address of each thread's `Thread` object, or 0.
    pub threads: Vec<usize>,
    pub methods: Vec<String>,
    /// Whether they were told apart in their pause. If not, all are of unknown kind.
    pub are_described: bool,
    pub are_incomplete: bool,
    /// What the `allocations` probe had in that pause, if they were described. No sample is a root.
    pub samples: Option<LiveSamples>,
}

#[derive(Clone, Copy)]
pub struct Root {
    pub target: usize,
    pub kind: RootKind,
    /// Indexes into the set's lists.
    pub thread: Option<u32>,
    pub method: Option<u32>,
}

impl RootSet {
    /// Gives each root the address that its object has for `objects`.
    pub fn follow_moves(&mut self, objects: &Objects) {
        let targets = self.roots.iter_mut().map(|root| &mut root.target);
        for address in targets.chain(&mut self.threads) {
            *address = objects.address_of(*address).unwrap_or(0);
        }
        self.roots.retain(|root| root.target != 0);
    }
}

impl Root {
    pub fn unknown(target: usize) -> Self {
        Self { target, kind: RootKind::Unknown, thread: None, method: None }
    }
}

impl Roots {
    /// Notes the root at `slot`, which `closure` has just updated in the pause numbered `pause`.
    ///
    /// # Safety
    /// `slot` must hold a reference, which is compressed if `narrow`.
    pub unsafe fn note(
        &self,
        objects: &Objects,
        closure: usize,
        slot: usize,
        narrow: bool,
        pause: u64,
    ) {
        // SAFETY: the caller's contract.
        let target = unsafe { objects.address_in(slot, narrow) };
        // Some objects are scanned through the same closure. Their fields are no roots.
        let Some(target) = target.filter(|_| objects.address_of(slot).is_none()) else { return };
        let mut list =
            lock(&self.lists[closure.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - LISTS.ilog2())]);
        if list.pause != pause {
            (list.pause, list.has_overflowed) = (pause, false);
            list.roots.clear();
        }
        match list.roots.len() < CAPACITY && list.roots.try_reserve(1).is_ok() {
            true => list.roots.push([slot, target]),
            false => list.has_overflowed = true,
        }
    }

    /// Forgets all roots, and makes a set of those from the pause numbered `pause`.
    fn gather(&self, pause: u64, mut root: impl FnMut(usize, usize) -> Option<Root>) -> RootSet {
        let (mut set, samples) = (RootSet::default(), allocations::weak_slots());
        let lists = self.lists.iter().map(|list| std::mem::take(&mut *lock(list)));
        for list in lists.filter(|list| list.pause == pause) {
            let has_room = set.roots.try_reserve_exact(list.roots.len()).is_ok();
            set.are_incomplete |= list.has_overflowed || !has_room;
            let roots = list
                .roots
                .into_iter()
                .filter(|[slot, _]| has_room && samples.binary_search(slot).is_err());
            set.roots.extend(roots.filter_map(|[slot, target]| root(slot, target)));
        }
        set
    }

    /// Works out what the roots of the pause numbered `pause` are, while their threads stand still.
    ///
    /// # Safety
    /// That pause must be in progress, and must have moved all that it is going to.
    pub unsafe fn describe(&self, objects: &Objects, pause: u64, places: Option<&RootPlaces>) {
        // SAFETY: the caller's contract.
        let survey = places.map(|places| unsafe { places.survey() });
        let stored = survey.as_ref().map_or(Vec::new(), |survey| survey.stored_roots());
        // SAFETY: the caller's contract.
        unsafe { self.describe_by(objects, pause, survey, stored) }
    }

    /// The same for a collector that has shown its roots since that pause, by an outline from it.
    ///
    /// # Safety
    /// The collector must have cleared its weak handles, and must not have gone on since.
    pub unsafe fn describe_later(
        &self,
        objects: &Objects,
        pause: u64,
        outline: Option<(&RootPlaces, Outline)>,
    ) {
        let survey = outline.map(|(places, outline)| places.survey_of(outline));
        // SAFETY: the caller's contract. An outline has no frames, and no slot is read.
        unsafe { self.describe_by(objects, pause, survey, Vec::new()) }
    }

    /// `stored` has the blocks of handles that are read here, since no closure may have been shown them.
    ///
    /// # Safety
    /// As for [`describe`](Self::describe), or with nothing stored, as for [`describe_later`](Self::describe_later).
    unsafe fn describe_by(
        &self,
        objects: &Objects,
        pause: u64,
        mut survey: Option<Survey>,
        stored: Vec<Range<usize>>,
    ) {
        let is_surveyed = survey.is_some();
        let all = survey.iter().flat_map(|survey| survey.threads());
        // A virtual thread follows its carrier.
        let mut threads: Vec<usize> = all
            .flat_map(|it| [it.object, it.virtual_object].map(Option::unwrap_or_default))
            .collect();
        let (mut methods, mut numbers) = (Vec::new(), FxHashMap::default());
        let object_slots =
            Vec::from_iter(survey.iter().flat_map(|it| it.threads()).map(|it| it.object_slot));
        let mut describe = |slot, target| {
            let of = |kind, thread: usize| Root {
                kind,
                thread: Some(thread as u32),
                ..Root::unknown(target)
            };
            let plain = |kind| Root { kind, ..Root::unknown(target) };
            Some(match survey.as_mut().map_or(Place::Unknown, |survey| survey.place_of(slot)) {
                Place::Stack { thread, method, is_virtual } => {
                    let method = method.map(|method| {
                        *numbers.entry(method.address()).or_insert_with(|| {
                            let name = method.name()[..3].concat();
                            methods.push(simd_cesu8::mutf8::decode_lossy(&name).replace('/', "."));
                            methods.len() as u32 - 1
                        })
                    });
                    Root { method, ..of(RootKind::Local, 2 * thread + usize::from(is_virtual)) }
                }
                Place::JniLocal { thread } => of(RootKind::JniLocal, 2 * thread),
                Place::Thread { thread } if slot == object_slots[thread] => {
                    threads[2 * thread] = target;
                    of(RootKind::Thread, 2 * thread)
                }
                Place::Thread { thread } if threads[2 * thread..][..2].contains(&target) => {
                    of(RootKind::Thread, 2 * thread)
                }
                // Such as an array that the VM has just allocated for it.
                Place::Thread { thread } => of(RootKind::Local, 2 * thread),
                Place::JniGlobal => plain(RootKind::JniGlobal),
                Place::Code => plain(RootKind::Code),
                Place::Vm => plain(RootKind::Vm),
                Place::Weak => return None,
                // Nearly all of these are the handles of classes and loaders.
                Place::Unknown if is_surveyed => plain(RootKind::ClassData),
                Place::Unknown => plain(RootKind::Stack),
            })
        };
        let mut set = self.gather(pause, |slot, target| {
            let block = stored.get(stored.partition_point(|slots| slots.end <= slot));
            block.is_none_or(|slots| !slots.contains(&slot)).then(|| describe(slot, target))?
        });
        let are_described = !set.roots.is_empty();
        for slot in stored.iter().flat_map(|slots| slots.clone().step_by(size_of::<usize>())) {
            // SAFETY: a slot of a block that is in use.
            let root = unsafe { objects.address_in(slot, false) }.and_then(|it| describe(slot, it));
            match set.roots.len() < SET_CAPACITY && set.roots.try_reserve(1).is_ok() {
                true => set.roots.extend(root),
                false => set.are_incomplete = true,
            }
        }
        // SAFETY: the caller's contract.
        set.samples = unsafe { allocations::live_samples(objects) };
        *lock(&self.described) = Some((pause, RootSet { threads, methods, are_described, ..set }));
    }

    /// Forgets all roots, and returns those from the pause numbered `pause`.
    pub fn take(&self, pause: u64) -> RootSet {
        let undescribed = self.gather(pause, |_, target| Some(Root::unknown(target)));
        let described = lock(&self.described).take().filter(|(of, _)| *of == pause);
        described.map_or(undescribed, |(_, set)| set)
    }
}
