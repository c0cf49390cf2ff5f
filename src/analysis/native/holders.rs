//! What each `long` that points into a block costs, and which object of several gets the block.

use rustc_hash::FxHashMap;

use super::answer::Keeper;
use super::links::{Costs, FIRM, LOST};
use super::objects::Objects;
use crate::analysis::dominators::{Node, ROOT};
use crate::graph::{Address, LongField};

/// A field whose values all lead to blocks. It outbids any pointer between blocks.
const HANDLE: i16 = -3;
/// The same in an object that only has the address in order to free it.
const CLEANUP: i16 = -1;
/// A field of which some, or most, values lead nowhere. The others may be as stale.
const UNSURE: i16 = FIRM - 2;
const STALE: i16 = LOST - 1;

/// The starts of the names of the classes whose `long`s point to the JVM's own structures.
const OF_THE_JVM: [&str; 8] = [
    "java.lang.Thread",
    "java.lang.Class",
    "java.lang.Module",
    "java.lang.invoke.",
    "jdk.internal.loader.",
    "jdk.internal.vm.",
    "jdk.vm.ci.",
    "sun.management.",
];

/// A claim to a block.
#[derive(Clone, Copy)]
pub struct Claim {
    pub to: u32,
    pub cost: i16,
    pub keeper: Keeper,
    pub field: u32,
}

/// The part of a pool's chunk that a buffer has.
pub struct Lease {
    pub block: u32,
    pub holder: Node,
    pub bytes: u64,
}

#[derive(Default)]
pub struct Holders {
    pub claims: Vec<Claim>,
    pub leases: Vec<Lease>,
    /// The block of each direct buffer that owns its memory.
    pub buffers: FxHashMap<u32, Node>,
}

/// The values of one field, or of one array.
#[derive(Clone, Copy, Default)]
struct Values {
    all: u32,
    /// Those that lead to the start of a block, or into one whose start another `long` has.
    sound: u32,
    /// Those that no other field has.
    unique: u32,
}

#[derive(Clone, Copy)]
struct Held {
    holder: Node,
    address: Address,
    is_proper: bool,
}

impl Held {
    fn group(&self, fields: &[LongField]) -> (u32, Node) {
        let is_element = fields[self.address.field as usize].name.is_empty();
        (self.address.field, if is_element { self.holder } else { ROOT })
    }
}

impl Holders {
    /// `capacities` has the direct buffers that own their memory.
    pub fn new(
        objects: &Objects,
        costs: &Costs,
        (addresses, fields): (Vec<Address>, &[LongField]),
        capacities: &FxHashMap<Node, u64>,
    ) -> Self {
        let all =
            addresses.into_iter().zip(&objects.tree.marks.addresses).filter(|it| *it.1 != ROOT);
        let mut all = Vec::from_iter(all.map(|(address, &holder)| {
            let is_proper = address.length == 0 && costs.is_proper(address.to, address.offset);
            Held { holder, address, is_proper }
        }));
        all.sort_unstable_by_key(|it| (it.address.to, it.holder));
        let by_block = || all.chunk_by(|a, b| a.address.to == b.address.to);

        let mut groups = FxHashMap::<_, Values>::default();
        for same in by_block() {
            let is_sound = same.iter().any(|it| it.is_proper);
            let is_unique = same.iter().all(|it| it.group(fields) == same[0].group(fields));
            for held in same {
                let values = groups.entry(held.group(fields)).or_default();
                values.all += 1;
                values.sound += u32::from(is_sound);
                values.unique += u32::from(is_sound && is_unique);
            }
        }

        let mut holders = Self::default();
        for same in by_block().filter(|it| costs.is_used(it[0].address.to)) {
            let to = same[0].address.to;
            let leases = same.iter().filter(|it| it.address.length > 0);
            let leases = leases.map(|it| Lease {
                block: to,
                holder: it.holder,
                bytes: it.address.length.into(),
            });
            holders.leases.extend(leases);
            if let Some(buffer) = same.iter().find(|it| capacities.contains_key(&it.holder)) {
                holders.buffers.insert(to, buffer.holder);
                holders.claims.push(Claim {
                    to,
                    cost: 2 * HANDLE,
                    field: buffer.address.field,
                    keeper: Keeper::Object(buffer.holder),
                });
                continue;
            }
            let claims = same.iter().filter(|it| it.address.length == 0).map(|held| {
                let (values, field) =
                    (groups[&held.group(fields)], &fields[held.address.field as usize]);
                (claim(objects, held, (field, values)), values)
            });
            holders.settle(objects, claims.collect());
        }
        holders
    }

    /// Adds the best of the claims to one block, and the next if that is a rival.
    fn settle(&mut self, objects: &Objects, mut claims: Vec<(Claim, Values)>) {
        // A field that has no block to itself holds copies, which may well have outlived their blocks.
        claims.sort_by_key(|(claim, values)| (claim.cost, 4 * values.unique < values.sound));
        let Some(&(mut best, _)) = claims.first() else { return };
        let is_close = |it: &&(Claim, Values)| it.0.cost <= best.cost + 1;
        let close = Vec::from_iter(claims.iter().take_while(is_close).map(|it| it.0));
        let mut nodes = Vec::from_iter(close.iter().filter_map(|it| match it.keeper {
            Keeper::Object(node) => Some(node),
            _ => None,
        }));
        nodes.sort_unstable();
        nodes.dedup();
        // A duplicate of a buffer refers to the original.
        let is_original =
            |&node: &Node| objects.holders(node).any(|it| nodes.binary_search(&it).is_ok());
        let sole = match nodes[..] {
            [first, .., last] => {
                nodes.iter().copied().find(is_original).or(objects.common_owner(first, last))
            }
            _ => None,
        };
        let rival = close.iter().find(|it| it.keeper != best.keeper).filter(|_| sole.is_none());
        best.keeper = sole.map_or(best.keeper, Keeper::Object);
        self.claims.push(best);
        self.claims.extend(rival.map(|it| Claim { cost: best.cost + 1, ..*it }));
    }
}

fn claim(objects: &Objects, held: &Held, (field, values): (&LongField, Values)) -> Claim {
    let keeper = match objects.user(held.holder) {
        _ if OF_THE_JVM.iter().any(|it| field.declarer.starts_with(it)) => Keeper::Jvm,
        Ok(user) => Keeper::Object(user),
        Err(class) => Keeper::Cleaner(class),
    };
    let is_cleanup = matches!(keeper, Keeper::Cleaner(_)) || objects.is_cleanup(held.holder);
    let cost = match 10 * u64::from(values.sound) / u64::from(values.all) {
        // A cursor may be all that is left of a block's address.
        _ if !held.is_proper => STALE,
        9.. if is_cleanup => CLEANUP,
        9.. => HANDLE,
        5.. => UNSURE,
        _ => STALE,
    };
    Claim { to: held.address.to, cost, keeper, field: held.address.field }
}
