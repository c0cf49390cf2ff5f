//! All that a census reads of the VM, whatever the collector.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use super::Stop;
use crate::hotspot::{Fields, Klass, Klasses, Objects, Oop, read};
use crate::patch;
use crate::probes::{Context, Error};

/// How `jcmd` tells apart hidden classes of one name.
#[derive(Clone, Copy, PartialEq)]
enum HiddenSuffix {
    None,
    Address,
    InName,
}

pub struct View {
    pub objects: Objects,
    pub klasses: Klasses,
    pub fields: Fields,
    /// The `CollectedHeap`.
    pub heap: usize,
    /// The most that the heap can grow to.
    pub max: u64,
    used: extern "C" fn(heap: usize) -> u64,
    iterate: extern "C" fn(heap: usize, closure: *mut Closure),
    loader_data_offset: usize,
    bootstrap_loader_data: usize,
    hidden_suffix: HiddenSuffix,
    fillers: String,
}

/// A C++ `ObjectClosure`, whose only virtual function is `do_object`.
#[repr(C)]
struct Closure<'a> {
    vtable: &'static [extern "C" fn(&mut Closure, usize); 1],
    /// JDK 8's `Closure::_abort`.
    inherited: usize,
    visit: &'a mut dyn FnMut(Oop),
}

impl View {
    pub fn new(context: &Context) -> Result<Self, Error> {
        let vm = context.vm;
        let heap = vm.heap().ok_or_else(|| Error::Refused("the JVM has no heap yet".into()))?;
        let vtable = vm.image.find(context.symbol_name("mirror-vtable")?)?;
        let [size_slot] = patch::find_slots(&vm.image, &vtable, context.symbol("mirror-size")?)[..]
        else {
            return Err(Error::Refused("Klass::oop_size is not in its vtable".into()));
        };
        // An object's vtable pointer skips the offset to top and the type information.
        let objects = Objects::new(vm, size_slot - vtable.address - 16)?;
        // SAFETY: the rows name members of this heap's class with these signatures, and a static int
        // and pointer that are final once the VM is up. `max_capacity` takes no lock.
        unsafe {
            let max: extern "C" fn(usize) -> u64 = context.function("heap-max")?;
            Ok(Self {
                objects,
                klasses: Klasses::new(vm)?,
                fields: Fields::new(vm)?,
                heap,
                max: max(heap),
                used: context.function("heap-used")?,
                iterate: context.function("heap-iterate")?,
                loader_data_offset: read::<u32>(context.symbol("loader-data-offset")?) as usize,
                bootstrap_loader_data: read(context.symbol("bootstrap-loader-data")?),
                hidden_suffix: match context.text("hidden-class-suffix")? {
                    "address" => HiddenSuffix::Address,
                    "name" => HiddenSuffix::InName,
                    _ => HiddenSuffix::None,
                },
                fillers: context.text("filler-classes")?.into(),
            })
        }
    }

    /// The collector's own figure for the bytes in use.
    pub fn used(&self) -> u64 {
        (self.used)(self.heap)
    }

    pub fn free(&self) -> u64 {
        self.max.saturating_sub(self.used())
    }

    /// Calls `visit` for each object in the heap, until it fails.
    ///
    /// # Safety
    /// The caller must be the VM thread, at the end of a full GC.
    pub unsafe fn each_object(
        &self,
        visit: &mut dyn FnMut(Oop) -> Result<(), Stop>,
    ) -> Result<(), Stop> {
        extern "C" fn do_object(closure: &mut Closure, object: usize) {
            // SAFETY: the heap passes whole objects, and nothing moves until the pause ends.
            (closure.visit)(unsafe { Oop::new(object) });
        }
        // A panic must not unwind through HotSpot, so it waits here until the heap has finished.
        let mut outcome = Ok(Ok(()));
        let visit = &mut |oop| {
            if matches!(outcome, Ok(Ok(()))) {
                outcome = catch_unwind(AssertUnwindSafe(|| visit(oop)));
            }
        };
        (self.iterate)(self.heap, &mut Closure { vtable: &[do_object], inherited: 0, visit });
        outcome.unwrap_or_else(|panic| resume_unwind(panic))
    }

    /// The address of the `ClassLoaderData` of `loader` itself. A hidden class may have another.
    pub fn loader_data(&self, loader: Option<Oop>) -> usize {
        // SAFETY: the VM injects this field into every `ClassLoader`.
        let field = |loader: Oop| unsafe { read(loader.address() + self.loader_data_offset) };
        loader.map_or(self.bootstrap_loader_data, field)
    }

    /// The name of `klass` as `jcmd GC.class_histogram` spells it.
    pub fn name(&self, klass: Klass) -> String {
        let mut name = simd_cesu8::mutf8::decode_lossy(self.klasses.name(&klass)).replace('/', ".");
        if self.hidden_suffix == HiddenSuffix::InName
            && let Some((_, address)) = name.rsplit_once("+0x")
            && address.trim_end_matches(';').bytes().all(|byte| byte.is_ascii_hexdigit())
        {
            let plus = name.len() - address.len() - "+0x".len();
            name.replace_range(plus..=plus, "/");
        } else if self.hidden_suffix == HiddenSuffix::Address
            && !self.objects.is_array(klass)
            && let Some(data) = self.klasses.loader_data(klass)
            && data != self.loader_data(self.klasses.loader(klass))
        {
            name += &format!("/{:#018x}", klass.address());
        }
        name
    }

    /// Whether the class called `name` exists only to pad the heap.
    pub fn is_filler(&self, name: &str) -> bool {
        self.fillers.split(' ').any(|filler| filler == name)
    }
}
