//! G1's table of regions.

use super::{Error, Vm, read};

/// A region that holds something, as it was when it was read.
#[derive(Clone, Copy, Debug)]
pub struct Region {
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
    table: usize,
    count: usize,
    bottom: usize,
    top: usize,
    pins: Option<usize>,
    tags: Option<Tags>,
}

impl Regions {
    /// The VM must be using G1.
    pub fn new(vm: &Vm, heap: usize, heap_size: usize) -> Result<Self, Error> {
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
        let tags = match field("::_type") {
            Ok(offset) => Some(Tags {
                offset: offset + field("Type::_tag")?,
                young: mask("Young")?,
                humongous: mask("Humongous")?,
                archive: mask("Archive").unwrap_or(0),
            }),
            Err(_) => None,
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
        if Some(count) != heap_size.checked_shr(shift) {
            return Err(Error::Unsupported("G1's table of regions has an unknown layout".into()));
        }
        Ok(Self {
            shift,
            table,
            count,
            bottom: field("::_bottom").or_else(|_| structs.field("Space::_bottom"))?,
            top: field("::_top").or_else(|_| structs.field(top))?,
            pins: field("::_pinned_object_count").ok(),
            tags,
        })
    }

    /// The size of a region in bytes.
    pub fn size(&self) -> usize {
        1 << self.shift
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
