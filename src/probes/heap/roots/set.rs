//! The roots of one pause, and how they are told apart.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::graph::RootKind;
use crate::hotspot::{Objects, RootIndex, RootLocation};
use crate::probes::allocations::{self, LiveSamples};

/// The most roots in a set. What only later ones hold is unattributed.
const CAPACITY: usize = 1 << 22;

#[derive(Default)]
pub struct RootSet {
    pub roots: Vec<Root>,
    /// The address of each thread's `Thread` object, or 0.
    pub threads: Vec<usize>,
    pub methods: Vec<String>,
    /// The young GCs between the census's moment and that pause.
    pub epoch: u32,
    /// Whether they were told apart in their pause. If not, the set is empty.
    pub are_described: bool,
    pub are_incomplete: bool,
    /// Whether they are from several pauses.
    pub is_pieced: bool,
    /// What the `allocations` probe had in that pause, if they were described. No sample is a root.
    pub samples: Option<LiveSamples>,
}

#[derive(Clone, Copy)]
pub struct Root {
    /// Where the reference lies, or 0 if that is not known.
    pub slot: usize,
    pub target: usize,
    pub kind: RootKind,
    /// Indexes into the set's lists.
    pub thread: Option<u32>,
    pub method: Option<u32>,
}

impl RootSet {
    /// # Safety
    /// As for [`allocations::live_samples`].
    pub(super) unsafe fn with_samples(self, objects: &Objects) -> Self {
        // SAFETY: the caller's contract.
        Self { samples: unsafe { allocations::live_samples(objects) }, ..self }
    }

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
        Self { slot: 0, target, kind: RootKind::Unknown, thread: None, method: None }
    }
}

/// Adds to a set, by an index of where the threads and the handles are.
pub(super) struct Describer<'a> {
    objects: &'a Objects,
    root_index: Option<RootIndex<'a>>,
    /// The index of each method, by its address.
    methods: FxHashMap<usize, u32>,
    /// Where the index's threads begin in the set's list.
    first_thread: usize,
    pub set: RootSet,
}

impl<'a> Describer<'a> {
    pub fn new(objects: &'a Objects, root_index: Option<RootIndex<'a>>, mut set: RootSet) -> Self {
        let all = root_index.iter().flat_map(|root_index| root_index.threads());
        // A virtual thread follows its carrier.
        let threads = all.flat_map(|it| [it.object, it.virtual_object]);
        let threads = threads.map(|it| it.and_then(|it| objects.address_of(it)).unwrap_or(0));
        let first_thread = set.threads.len();
        set.threads.extend(threads);
        Self { objects, root_index, methods: FxHashMap::default(), first_thread, set }
    }

    pub fn add(&mut self, slot: usize, target: usize) {
        let Some((kind, thread, method)) = self.describe(slot, target) else { return };
        let (roots, thread) =
            (&mut self.set.roots, thread.map(|it| (self.first_thread + it) as u32));
        match roots.len() < CAPACITY && roots.try_reserve(1).is_ok() {
            true => roots.push(Root { slot, target, kind, thread, method }),
            false => self.set.are_incomplete = true,
        }
    }

    /// Adds what a block of handles has, in the slots that are wanted.
    ///
    /// # Safety
    /// It must be one of the index's [`stored_roots`](RootIndex::stored_roots), in the index's pause.
    pub unsafe fn add_stored(&mut self, block: &Range<usize>, is_wanted: impl Fn(usize) -> bool) {
        for slot in block.clone().step_by(size_of::<usize>()).filter(|&it| is_wanted(it)) {
            // SAFETY: a slot of a block that is in use.
            unsafe { self.objects.address_in(slot, false) }.inspect(|&it| self.add(slot, it));
        }
    }

    /// The kind, the thread and the method of a root. `None` for a weak one.
    fn describe(
        &mut self,
        slot: usize,
        target: usize,
    ) -> Option<(RootKind, Option<usize>, Option<u32>)> {
        let Some(root_index) = &mut self.root_index else {
            return Some((RootKind::Stack, None, None));
        };
        let RootSet { threads, methods, .. } = &mut self.set;
        let threads = &mut threads[self.first_thread..];
        let of = |kind, thread: usize| (kind, Some(2 * thread), None);
        Some(match root_index.place_of(slot) {
            RootLocation::Stack { thread, method, is_virtual } => {
                let method = method.map(|method| {
                    *self.methods.entry(method.address()).or_insert_with(|| {
                        let name = method.name()[..3].concat();
                        methods.push(simd_cesu8::mutf8::decode_lossy(&name).replace('/', "."));
                        methods.len() as u32 - 1
                    })
                });
                (RootKind::Local, Some(2 * thread + usize::from(is_virtual)), method)
            }
            RootLocation::JniLocal { thread } => of(RootKind::JniLocal, thread),
            RootLocation::Thread { thread } if slot == root_index.threads()[thread].object_slot => {
                threads[2 * thread] = target;
                of(RootKind::Thread, thread)
            }
            RootLocation::Thread { thread } if threads[2 * thread..][..2].contains(&target) => {
                of(RootKind::Thread, thread)
            }
            // Such as an array that the VM has just allocated for it.
            RootLocation::Thread { thread } => of(RootKind::Local, thread),
            RootLocation::JniGlobal => (RootKind::JniGlobal, None, None),
            RootLocation::Code => (RootKind::Code, None, None),
            RootLocation::Vm => (RootKind::Vm, None, None),
            RootLocation::Weak => return None,
            // Nearly all of these are the handles of classes and loaders.
            RootLocation::Unknown => (RootKind::ClassData, None, None),
        })
    }
}
