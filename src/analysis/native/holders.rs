//! What each `long` that points into a block costs, and which object of several gets the block.

use rustc_hash::FxHashMap;

use super::answer::Keeper;
use super::links::{Costs, FIRM, LOST};
use super::objects::Objects;
use crate::analysis::dominators::{Node, ROOT};
use crate::graph::{Address, LongField};

/// A field whose values all lead to blocks. It outbids any pointer between blocks.
const HANDLE: i16 = -3;
/// The same in a cleaner or in a key of a map, and a field of which a few values lead nowhere.
const SECONDARY: i16 = -1;
/// A value whose block has not the size that most of its field's have. A link like many others outbids it.
const UNUSUAL: i16 = 1;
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
    /// Those that lead to the start of a block, or into one whose start another field has. A large block may
    /// have taken the place of many, so a boxed start is no such sign, and nor is one of the same field.
    sound: u32,
    /// Those whose blocks no other field has.
    unique: u32,
    /// The commonest size of their blocks, and how many have it.
    usual: (u32, u64),
}

impl Values {
    /// A field that shares most of its blocks has copies of addresses, which may have outlived their blocks.
    fn has_copies(self) -> bool {
        2 * self.unique < self.sound
    }
}

#[derive(Clone, Copy)]
struct Held {
    holder: Node,
    address: Address,
    keeper: Keeper,
    /// Its field and, if that says nothing of its values, its holder.
    group: (u32, Node),
    /// That of its block.
    size: u64,
    is_proper: bool,
    is_boxed: bool,
    /// Whether it has the address only to free the block or to look it up, if another object has it too.
    is_secondary: bool,
}

impl Held {
    fn new(
        objects: &Objects,
        costs: &Costs,
        (address, holder): (Address, Node),
        field: &LongField,
    ) -> Self {
        let keeper = match objects.user(holder) {
            _ if OF_THE_JVM.iter().any(|it| field.declarer.starts_with(it)) => Keeper::Jvm,
            Ok(user) => Keeper::Object(user),
            Err(class) => Keeper::Cleaner(class),
        };
        let is_boxed = field.declarer == "java.lang.Long";
        Self {
            holder,
            address,
            keeper,
            group: (address.field, if is_boxed || field.name.is_empty() { holder } else { ROOT }),
            size: costs.size(address.to),
            is_proper: address.length == 0 && costs.is_proper(address.to, address.offset),
            is_boxed,
            is_secondary: is_boxed
                || matches!(keeper, Keeper::Cleaner(_))
                || objects.is_cleanup(holder),
        }
    }

    /// `is_unique` is as for [`Values::unique`].
    fn claim(&self, values: Values, is_unique: bool) -> Claim {
        let cost = match 10 * u64::from(values.sound) / u64::from(values.all) {
            // A cursor may be all that is left of a block's address.
            _ if !self.is_proper => STALE,
            9.. if self.is_secondary => SECONDARY,
            _ if is_unique && values.has_copies() => STALE,
            9.. if values.usual.1 != self.size && 2 * values.usual.0 > values.all => UNUSUAL,
            10 => HANDLE,
            9 => SECONDARY,
            5.. => UNSURE,
            _ => STALE,
        };
        Claim { to: self.address.to, cost, keeper: self.keeper, field: self.address.field }
    }
}

/// Whether the `long`s that point into one block are of one field, or for one object.
fn is_unique(same: &[Held]) -> bool {
    let mut firsts = same.iter().filter(|it| it.is_proper && !it.is_secondary);
    firsts
        .next()
        .is_none_or(|first| firsts.all(|it| it.group == first.group || it.keeper == first.keeper))
}

impl Holders {
    /// `capacities` has the direct buffers that own their memory.
    pub fn new(
        objects: &Objects,
        costs: &Costs,
        (addresses, fields): (Vec<Address>, &[LongField]),
        capacities: &FxHashMap<Node, u64>,
    ) -> Self {
        let all = addresses.into_iter().zip(objects.tree.marks.addresses.iter().copied());
        let alive = all.filter(|it| it.1 != ROOT);
        let mut all = Vec::from_iter(
            alive.map(|it| Held::new(objects, costs, it, &fields[it.0.field as usize])),
        );
        all.sort_unstable_by_key(|it| (it.address.to, it.holder));
        let by_block = || all.chunk_by(|a, b| a.address.to == b.address.to);

        let (mut groups, mut sizes) =
            (FxHashMap::<_, Values>::default(), FxHashMap::<_, u32>::default());
        for same in by_block() {
            let mut starts =
                same.iter().filter(|it| it.is_proper && !it.is_boxed).map(|it| it.group);
            let start = starts.next();
            let sole = start.filter(|&first| starts.all(|it| it == first));
            let primary = same.iter().find(|it| it.is_proper && !it.is_secondary);
            let is_unique = is_unique(same);
            for held in same.iter().filter(|it| it.is_proper || Some(it.group) != sole) {
                let is_sound = start.is_some() || held.is_proper;
                let values = groups.entry(held.group).or_default();
                let alike = sizes.entry((held.group, held.size)).or_default();
                *alike += 1;
                values.usual = values.usual.max((*alike, held.size));
                values.all += 1;
                values.sound += u32::from(is_sound);
                let is_own = held.is_proper || primary.is_none_or(|it| it.group == held.group);
                values.unique += u32::from(is_sound && is_unique && is_own);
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
            let is_unique = is_unique(same);
            let claim = |held: &Held| held.claim(groups[&held.group], is_unique);
            let has_handle = same.iter().any(|it| claim(it).cost == HANDLE);
            let claimants =
                same.iter().filter(|it| it.address.length == 0 && !(has_handle && it.is_secondary));
            let claims = claimants.map(|it| (claim(it), groups[&it.group].has_copies()));
            holders.settle(objects, claims.collect());
        }
        holders
    }

    /// Adds the best of the claims to one block, and the next if that is a rival. Each comes with whether
    /// its field has copies.
    fn settle(&mut self, objects: &Objects, mut claims: Vec<(Claim, bool)>) {
        claims.sort_by_key(|&(claim, has_copies)| (claim.cost, has_copies));
        let Some(&(mut best, has_copies)) = claims.first() else { return };
        claims.retain(|it| it.0.cost <= best.cost + 1);
        let alike = claims.iter().filter(|it| it.1 == has_copies);
        let mut nodes = Vec::from_iter(alike.filter_map(|it| it.0.keeper.object()));
        nodes.sort_unstable();
        nodes.dedup();
        // A duplicate of a buffer refers to the original.
        let is_original =
            |&node: &Node| objects.holders(node).any(|it| nodes.binary_search(&it).is_ok());
        if let [first, .., last] = nodes[..]
            && let Some(sole) =
                nodes.iter().copied().find(is_original).or(objects.common_owner(first, last))
        {
            claims.retain(|it| it.1 != has_copies);
            best.keeper = Keeper::Object(sole);
        }
        let rival = claims.iter().find(|it| it.0.keeper != best.keeper);
        self.claims.push(best);
        self.claims.extend(rival.map(|it| Claim { cost: best.cost + 1, ..it.0 }));
    }
}
