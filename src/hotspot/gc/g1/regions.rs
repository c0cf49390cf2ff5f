//! G1's table of regions.

use std::ops::Range;

use crate::hotspot::error::Error;
use crate::hotspot::runtime::memory::read;
use crate::hotspot::runtime::vm::Vm;

/// A region that holds something, as it was when it was read.
#[derive(Clone, Copy, Debug)]
pub struct Region {
    /// The address of G1's own object for it.
    pub descriptor: usize,
    pub bottom: usize,
    /// The end of what is allocated in it.
    pub top: usize,
    /// JDK 8 and 9 do not publish what sort a region is. There, all of these are `None`.
    pub is_young: Option<bool>,
    pub is_humongous: Option<bool>,
    /// Whether a humongous object that starts in an earlier region runs into it.
    pub is_continuation: bool,
    /// Whether a full GC leaves it as it is: it is part of the CDS archive, or pinned by JNI.
    pub is_pinned: bool,
    /// Whether it is the part of the CDS archive that no collection looks into, up to JDK 20.
    pub is_closed_archive: bool,
}

/// The bit that tells a closed archive region from an open one, and the rest of a humongous object
/// from its start.
const VARIANT: u32 = 1;

/// The bits of a region's type.
struct Tags {
    offset: usize,
    young: u32,
    humongous: u32,
    archive: u32,
}

/// How to read G1's regions.
pub struct Regions {
    /// The logarithm of a region's size in bytes.
    pub shift: u32,
    start: usize,
    table: usize,
    count: usize,
    bottom: usize,
    top: usize,
    pins: Option<usize>,
    tags: Option<Tags>,
    /// Where G1 keeps the numbers of old and of humongous regions, and the size of the survivors'.
    old_count: usize,
    humongous_count: usize,
    survivor_size: usize,
}

impl Regions {
    /// The VM must be using G1.
    pub fn new(vm: &Vm, heap: usize, reserved: &Range<usize>) -> Result<Self, Error> {
        let structs = &vm.structs;
        let own = |name: &str| format!("G1HeapRegion{name}|HeapRegion{name}");
        let field = |name| structs.field(&own(name));
        let mut manager = heap + structs.field("G1CollectedHeap::_hrm")?;
        if structs.field_type("G1CollectedHeap::_hrm")?.ends_with('*') {
            // SAFETY: on JDK 12 to 15 the field is a pointer, which is final once the heap exists.
            manager = unsafe { read(manager) };
        }
        let table = manager + field("Manager::_regions")?;
        let mask = |name| structs.constant(&own(&format!("Type::{name}Mask"))).map(|m| m as u32);
        let tags = match vm.field_from(10, &own("::_type"))? {
            Some(offset) => Some(Tags {
                offset: offset + field("Type::_tag")?,
                young: mask("Young")?,
                humongous: mask("Humongous")?,
                archive: if (11..=20).contains(&vm.release) {
                    mask("Archive")?
                } else {
                    mask("Archive").unwrap_or(0)
                },
            }),
            None => None,
        };
        let top = "G1ContiguousSpace::_top|G1OffsetTableContigSpace::_top|ContiguousSpace::_top";
        // SAFETY: a static int, and fields of the heap object. None changes once the heap exists.
        let (shift, table, count) = unsafe {
            (
                read(field("::LogOfHRGrainBytes")?),
                read(table + field("Table::_base")?),
                read(table + field("Table::_length")?),
            )
        };
        if Some(count) != reserved.len().checked_shr(shift) {
            return Err(Error::Unsupported("G1's table of regions has an unknown layout".into()));
        }
        let length = field("SetBase::_length")
            .or_else(|_| field("SetBase::_num_regions"))
            .or_else(|_| -> Result<_, Error> {
                Ok(field("SetBase::_count")? + field("SetCount::_length")?)
            })?;
        let monitoring =
            heap + structs.field("G1CollectedHeap::_monitoring_support|G1CollectedHeap::_g1mm")?;
        let survivors = structs.field(
            "G1MonitoringSupport::_survivor_space_used|G1MonitoringSupport::_survivor_used",
        )?;
        Ok(Self {
            old_count: heap + structs.field("G1CollectedHeap::_old_set")? + length,
            humongous_count: heap + structs.field("G1CollectedHeap::_humongous_set")? + length,
            // SAFETY: a pointer in the heap object, which is final once the VM is up.
            survivor_size: unsafe { read::<usize>(monitoring) } + survivors,
            shift,
            start: reserved.start,
            table,
            count,
            bottom: field("::_bottom").or_else(|_| structs.field("Space::_bottom"))?,
            top: field("::_top").or_else(|_| structs.field(top))?,
            pins: vm.field_from(22, &own("::_pinned_object_count"))?,
            tags,
        })
    }

    /// The size of a region in bytes.
    pub fn size(&self) -> usize {
        1 << self.shift
    }

    /// The index of the region with `address`; too large if that is outside the heap.
    #[inline(always)]
    pub fn index_of(&self, address: usize) -> usize {
        address.wrapping_sub(self.start) >> self.shift
    }

    /// Whether `address` is the bottom of a region.
    #[inline(always)]
    pub fn starts_at(&self, address: usize) -> bool {
        address.wrapping_sub(self.start) & (self.size() - 1) == 0
    }

    /// Whether this release publishes what sort a region is.
    pub fn has_types(&self) -> bool {
        self.tags.is_some()
    }

    /// Whether the region with that index, which is in use, is known not to be young.
    #[inline]
    pub fn is_old(&self, index: usize) -> bool {
        // SAFETY: as in `get`.
        self.tags.as_ref().filter(|_| index < self.count).is_some_and(|tags| unsafe {
            let region: usize = read(self.table + index * 8);
            region != 0 && read::<u32>(region + tags.offset) & tags.young == 0
        })
    }

    /// How many regions the heap can have.
    pub fn count(&self) -> usize {
        self.count
    }

    /// The size of the old regions, and of the humongous ones.
    pub fn old_and_humongous_bytes(&self) -> (u64, u64) {
        // SAFETY: two fields of the heap object.
        let bytes = |count| u64::from(unsafe { read::<u32>(count) }) << self.shift;
        (bytes(self.old_count), bytes(self.humongous_count))
    }

    /// What the last young GC left in survivor regions. Up to JDK 12 it is whole regions.
    pub fn survivor_bytes(&self) -> u64 {
        // SAFETY: a field of an object that lives as long as the VM.
        unsafe { read(self.survivor_size) }
    }

    /// The region with that index, unless it is empty or has never been committed.
    pub fn get(&self, index: usize) -> Option<Region> {
        // SAFETY: the table has `count` entries. Each is null or a region, and those are never freed.
        unsafe {
            let region: usize = if index < self.count { read(self.table + index * 8) } else { 0 };
            if region == 0 {
                return None;
            }
            let has = |mask: fn(&Tags) -> u32| {
                self.tags.as_ref().map(|tags| read::<u32>(region + tags.offset) & mask(tags) != 0)
            };
            let bottom: usize = read(region + self.bottom);
            // On JDK 8 the first region of a humongous object reaches to the object's end.
            let top = read::<usize>(region + self.top).min(bottom + self.size());
            let is_archive = has(|tags| tags.archive) == Some(true);
            let is_variant = has(|_| VARIANT) == Some(true);
            let is_humongous = has(|tags| tags.humongous);
            (top > bottom).then(|| Region {
                descriptor: region,
                bottom,
                top,
                is_young: has(|tags| tags.young),
                is_humongous,
                is_continuation: is_humongous == Some(true) && is_variant,
                is_closed_archive: is_archive && is_variant,
                is_pinned: is_archive
                    || self.pins.is_some_and(|pins| read::<usize>(region + pins) != 0),
            })
        }
    }

    /// Every region that is not empty, in address order.
    pub fn iter(&self) -> impl Iterator<Item = Region> {
        (0..self.count).filter_map(|index| self.get(index))
    }
}
