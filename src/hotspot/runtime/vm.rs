//! The VM in this process: its library, version and flags.

use std::ops::{Range, RangeInclusive};
use std::path::Path;
use std::sync::OnceLock;

use rustc_hash::FxHashMap;

use super::memory::{Setting, Switch, read, text_at};
use super::structs::Structs;
use crate::hotspot::error::Error;
use crate::symbols::Image;
use crate::table::{Collector, Table, Target};

const COLLECTORS: [(&str, Collector); 7] = [
    ("UseG1GC", Collector::G1),
    ("UseParallelGC", Collector::Parallel),
    ("UseConcMarkSweepGC", Collector::Cms),
    ("UseZGC", Collector::Z),
    ("UseShenandoahGC", Collector::Shenandoah),
    ("UseEpsilonGC", Collector::Epsilon),
    ("UseSerialGC", Collector::Serial),
];

/// The boolean flags that some releases lack: those releases, and what holds in them.
const IMPLIED: [(&str, RangeInclusive<u32>, bool); 6] = [
    ("UseCompressedClassPointers", 27..=u32::MAX, true),
    ("UseCompactObjectHeaders", 8..=23, false),
    ("LogTouchedMethods", 8..=8, false),
    ("LogTouchedMethods", 20..=u32::MAX, false),
    // Before update 92.
    ("ExitOnOutOfMemoryError", 8..=8, false),
    ("CrashOnOutOfMemoryError", 8..=8, false),
];

/// The HotSpot VM that this process runs.
pub struct Vm {
    /// Its `libjvm.so`.
    pub image: Image,
    /// Its description of its own types.
    pub structs: Structs,
    /// Its feature release, such as 21.
    pub release: u32,
    /// Its full version, such as `21.0.10+7`.
    pub version: String,
    flags: FxHashMap<&'static [u8], usize>,
}

impl Vm {
    /// The VM, which is read once. `symbols` is a file with the symbols of a stripped library.
    pub fn get(symbols: Option<&Path>) -> Result<&'static Vm, Error> {
        static VM: OnceLock<Vm> = OnceLock::new();
        // Kept apart, since the user may install symbols and attach again.
        static STRIPPED: OnceLock<Vm> = OnceLock::new();
        if let Some(vm) = VM.get() {
            return Ok(vm);
        }
        let vm = Self::new(Image::loaded_with("libjvm.so", symbols)?)?;
        Ok(if vm.image.symbols_path().is_some() { &VM } else { &STRIPPED }.get_or_init(|| vm))
    }

    fn new(image: Image) -> Result<Self, Error> {
        let structs = Structs::new(image.range().start)?;
        let info = structs.field("Abstract_VM_Version::_s_internal_vm_info_string")?;
        // SAFETY: the variable points to a string literal from the time that the library is loaded.
        let info = unsafe { text_at(info) }.unwrap_or_default().to_string_lossy();
        let (release, version) = parse_version(&info)
            .ok_or_else(|| Error::Unsupported(format!("no version in {info:?}")))?;
        let flags = flag_addresses(&structs)?;
        Ok(Self { version: version.into(), image, structs, release, flags })
    }

    /// The address of the flag `name`.
    pub fn flag_address(&self, name: &str) -> Option<usize> {
        self.flags.get(name.as_bytes()).copied()
    }

    fn required_flag(&self, name: &str) -> Result<usize, Error> {
        self.flag_address(name).ok_or_else(|| Error::Undescribed(format!("the flag {name}")))
    }

    /// Whether the boolean flag `name` is on. It fails if the VM lacks the flag, unless it is known what
    /// that means in this release. Until the VM has set up its heap, flags that it chooses by itself
    /// still have their defaults.
    pub fn flag(&self, name: &str) -> Result<bool, Error> {
        match self.required_flag(name) {
            // SAFETY: every flag is a variable of the library, at least a byte long.
            Ok(address) => Ok(unsafe { read::<u8>(address) } != 0),
            Err(missing) => implied(name, self.release).ok_or(missing),
        }
    }

    /// As [`flag`](Self::flag), for one that selects a part, such as a collector, which a build that
    /// lacks the flag does not have.
    pub fn has_feature(&self, name: &str) -> bool {
        self.flag(name).unwrap_or(false)
    }

    /// The offset of a field that JDK `first` and all later ones must have.
    pub fn field_from(&self, first: u32, names: &str) -> Result<Option<usize>, Error> {
        let offset = self.structs.field(names);
        if self.release >= first { offset.map(Some) } else { Ok(offset.ok()) }
    }

    /// The value of a small, non-negative integer flag. The width of many changes between
    /// releases, so this reads the low 32 bits.
    pub fn small_flag(&self, name: &str) -> Result<u32, Error> {
        // SAFETY: a flag is a variable of the library, and an integer one has four bytes or more.
        self.required_flag(name).map(|address| unsafe { read(address) })
    }

    /// The value of a flag that is a number of bytes.
    pub fn size_flag(&self, name: &str) -> Result<u64, Error> {
        // SAFETY: a flag is a variable of the library, and such a one has eight bytes.
        self.required_flag(name).map(|address| unsafe { read(address) })
    }

    /// The small, non-negative integer flag `name`, to be changed.
    pub fn setting(&self, name: &str) -> Result<Setting, Error> {
        // SAFETY: a flag is a variable of the library, and an integer one has four bytes or more.
        self.required_flag(name).map(|address| unsafe { Setting::new(address) })
    }

    /// The boolean flag `name`, to be changed, if it exists.
    pub fn switch(&self, name: &str) -> Option<Switch> {
        // SAFETY: every flag is a variable of the library, at least a byte long.
        self.flag_address(name).map(|address| unsafe { Switch::new(address) })
    }

    /// The string flag `name`, if it exists and is set.
    pub fn text_flag(&self, name: &str) -> Option<&[u8]> {
        // SAFETY: a string flag is a pointer, to a C string unless it is null.
        self.flag_address(name)
            .and_then(|address| unsafe { text_at(address) })
            .map(|it| it.to_bytes())
    }

    /// Whether the string flag `name` has any text.
    pub fn has_text_flag(&self, name: &str) -> Result<bool, Error> {
        self.required_flag(name)?;
        Ok(self.text_flag(name).is_some_and(|text| !text.is_empty()))
    }

    /// The collector in use, once the VM has made its heap, and if it is a known one.
    pub fn collector(&self) -> Option<Collector> {
        self.heap().and_then(|_| self.chosen_collector())
    }

    /// The collector that the flags name. The VM may change them until it has made its heap.
    pub fn chosen_collector(&self) -> Option<Collector> {
        let chosen = COLLECTORS.iter().find(|(flag, _)| self.has_feature(flag));
        // JDK 8 sets no flag when it falls back on Serial.
        chosen.map(|&(_, collector)| collector).or((self.release == 8).then_some(Collector::Serial))
    }

    /// The address of the `CollectedHeap`, once the VM has made it.
    pub fn heap(&self) -> Option<usize> {
        let variable = self.structs.field("Universe::_collectedHeap").ok()?;
        // SAFETY: a static pointer of the library.
        Some(unsafe { read(variable) }).filter(|&heap| heap != 0)
    }

    /// The addresses that the heap has reserved. ZGC has others.
    pub fn reserved_heap(&self) -> Result<Range<usize>, Error> {
        let heap =
            self.heap().ok_or_else(|| Error::Unsupported("the VM has no heap yet".into()))?;
        let reserved = heap + self.structs.field("CollectedHeap::_reserved")?;
        // SAFETY: two words of the heap object, which lives as long as the VM.
        let field =
            |name| self.structs.field(name).map(|it| unsafe { read::<usize>(reserved + it) });
        let (start, words) = (field("MemRegion::_start")?, field("MemRegion::_word_size")?);
        Ok(start..start + words * 8)
    }

    /// The main class or jar, without the program's arguments, which may hold secrets.
    pub fn main(&self) -> String {
        let variable = self.structs.field("Arguments::_java_command").ok();
        // SAFETY: a static pointer to a string that the VM never frees.
        let command = variable.and_then(|variable| unsafe { text_at(variable) });
        let command = command.unwrap_or_default().to_string_lossy();
        command.split(' ').next().unwrap_or_default().into()
    }

    /// This VM, as `table` needs to know it to choose rows.
    pub fn target(&self, table: &Table) -> Target {
        let flags = table.flags().into_iter().filter(|flag| self.has_feature(flag));
        Target {
            version: self.release,
            collector: self.collector(),
            flags: flags.map(Into::into).collect(),
            ..Target::default()
        }
    }
}

/// As [`Vm::switch`], without reading the symbols of the library that has the address `inside`.
pub(super) fn early_switch(inside: usize, name: &str) -> Option<Switch> {
    let flags = flag_addresses(&Structs::new(inside).ok()?).ok()?;
    // SAFETY: every flag is a variable of the library, at least a byte long.
    flags.get(name.as_bytes()).map(|&address| unsafe { Switch::new(address) })
}

fn implied(flag: &str, release: u32) -> Option<bool> {
    let known =
        IMPLIED.iter().find(|(name, lacking, _)| *name == flag && lacking.contains(&release));
    known.map(|&(.., value)| value)
}

fn flag_addresses(structs: &Structs) -> Result<FxHashMap<&'static [u8], usize>, Error> {
    let field = |name| structs.field(&format!("JVMFlag::{name}|Flag::{name}"));
    let (table, count) = (field("flags")?, field("numFlags")?);
    let (name, address, size) = (field("_name")?, field("_addr")?, structs.size("JVMFlag|Flag")?);
    // SAFETY: the flag table is a static array of `numFlags` entries whose names are literals.
    unsafe {
        let flags = (0..read::<usize>(count)).map(|index| read::<usize>(table) + index * size);
        let mut found = FxHashMap::with_capacity_and_hasher(flags.len(), Default::default());
        let flags =
            flags.filter_map(|flag| Some((text_at(flag + name)?.to_bytes(), read(flag + address))));
        found.extend(flags.filter(|&(_, address)| address != 0));
        Ok(found)
    }
}

/// Finds the release in `… VM (25.472-b08) for linux-amd64 JRE (1.8.0_472-b08), built on …`. The
/// VM's own number will not do: it is 25 on JDK 8.
fn parse_version(info: &str) -> Option<(u32, &str)> {
    let after = &info[info.find(" JRE (")?..];
    after.split('(').skip(1).find_map(|part| {
        let version = part.split(')').next()?;
        let number = version.strip_prefix("1.").unwrap_or(version);
        Some((number.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()?, version))
    })
}

#[cfg(test)]
mod tests {
    use super::{implied, parse_version};

    #[test]
    fn a_missing_flag_has_a_value_only_where_that_is_known() {
        assert_eq!(
            [26, 27].map(|it| implied("UseCompressedClassPointers", it)),
            [None, Some(true)]
        );
        assert_eq!([21, 29].map(|it| implied("UseCompactObjectHeaders", it)), [Some(false), None]);
        assert_eq!(implied("UseCompressedOops", 27), None);
    }

    #[test]
    fn the_release_is_the_jdks_and_not_the_vms() {
        let zulu = "OpenJDK 64-Bit Server VM (25.472-b08) for linux-amd64 JRE \
                    (Zulu 8.90.0.19-CA-linux64) (1.8.0_472-b08), built on Oct 14 2025";
        assert_eq!(parse_version(zulu), Some((8, "1.8.0_472-b08")));
        let adhoc = "VM (25-internal) for linux-amd64 JRE (25-internal-adhoc.src), built on 2026";
        assert_eq!(parse_version(adhoc), Some((25, "25-internal-adhoc.src")));
        assert_eq!(parse_version("Eclipse OpenJ9 VM"), None);
    }
}
