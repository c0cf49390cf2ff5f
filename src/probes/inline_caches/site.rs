//! A call site in compiled code, found through the VM's private types.
//!
//! No pointer from such a type is followed until something that the VM does publish bears it out.
//! A site must hold a call instruction in an nmethod; a flag that says "to the interpreter" must
//! agree with the kind of code at the entry; a method handle must name the current thread.

use crate::arch::call_destination;
use crate::hotspot::{Blob, CodeCache, Method, Methods, Nmethod, read};
use crate::probes::events::Events;
use crate::probes::{Context, Error};
use crate::recording::{SiteState, Transition};

/// None of the private types is larger.
const MAX_OFFSET: usize = 128;

/// The way from an object to a value: each offset but the last leads to a pointer.
pub struct Path(Vec<usize>);

impl Path {
    /// Reads a `[[value]]` row such as `8` or `"0 8"`.
    pub fn new(context: &Context, name: &str) -> Result<Self, Error> {
        let name = format!("inline-caches-{name}");
        let text = match context.integer(&name) {
            Ok(offset) => offset.to_string(),
            Err(_) => context.text(&name)?.into(),
        };
        let offset = |word: &str| word.parse().ok().filter(|&offset| offset < MAX_OFFSET);
        let offsets: Option<Vec<usize>> = text.split_whitespace().map(offset).collect();
        offsets.map(Self).ok_or_else(|| {
            Error::Refused(format!("the value {name:?} must list offsets below {MAX_OFFSET}"))
        })
    }

    /// The value that the path leads to; `object` itself if it is empty.
    ///
    /// # Safety
    /// `object` must be alive and of the type that the path is for.
    pub unsafe fn follow(&self, object: usize) -> usize {
        // SAFETY: the caller's contract.
        self.0
            .iter()
            .fold(object, |at, offset| unsafe { ((at + offset) as *const usize).read_unaligned() })
    }

    /// The address of the field at the first offset.
    pub fn field(&self, object: usize) -> usize {
        object + self.0.first().unwrap_or(&0)
    }

    /// The boolean at the first offset, unless that byte is none.
    ///
    /// # Safety
    /// As for [`follow`](Self::follow).
    pub unsafe fn flag(&self, object: usize) -> Option<bool> {
        // SAFETY: the caller's contract.
        match unsafe { read::<u8>(self.field(object)) } {
            byte @ 0..=1 => Some(byte == 1),
            _ => None,
        }
    }
}

/// What every release has in common.
pub struct Sites {
    pub methods: Methods,
    pub code_cache: CodeCache,
    pub events: Events<Transition>,
    /// From a `CompiledIC` to its call instruction.
    pub cache_call: Path,
    /// From a direct call to its call instruction.
    pub direct_call: Path,
}

/// A call instruction whose nmethod stays in the code cache for `'a`.
#[derive(Clone, Copy)]
pub struct CallSite<'a> {
    address: usize,
    direct: bool,
    pub code: Nmethod<'a>,
}

/// What a site is changed to.
pub struct Change<'a> {
    pub state: SiteState,
    pub callee: Option<Method<'a>>,
    pub entry: usize,
}

impl Change<'_> {
    pub const CLEAN: Self = Self { state: SiteState::Clean, callee: None, entry: 0 };
}

impl Sites {
    pub fn new(context: &Context) -> Result<Self, Error> {
        Ok(Self {
            methods: Methods::new(&context.vm.structs)?,
            code_cache: CodeCache::new(&context.vm.structs)?,
            events: Events::new(context, "inline-caches-capacity")?,
            cache_call: Path::new(context, "cache-call")?,
            direct_call: Path::new(context, "direct-call")?,
        })
    }

    /// The site at `address`, if there is one.
    ///
    /// # Safety
    /// The VM must be changing that site on this thread, which keeps its nmethod in the cache.
    pub unsafe fn at(&self, address: usize, direct: bool) -> Option<CallSite<'_>> {
        // SAFETY: the caller's contract. An address in a blob is readable.
        unsafe {
            let Blob::Method(code) = self.code_cache.find(address)? else { return None };
            call_destination(address).map(|_| CallSite { address, direct, code })
        }
    }

    /// The change to a call of `entry`, if that is an nmethod's. The callee of any other is unknown.
    ///
    /// # Safety
    /// The VM must be binding a site to `entry` on this thread, which keeps the callee alive.
    pub unsafe fn call_of(&self, entry: usize) -> Option<Change<'_>> {
        // SAFETY: the caller's contract.
        let (state, callee) = unsafe {
            match self.code_cache.find(entry)? {
                Blob::Method(code) => (SiteState::Compiled, self.methods.at(code.method())),
                Blob::Other => (SiteState::Interpreter, None),
            }
        };
        Some(Change { state, callee, entry })
    }

    /// Records a change, or counts it as dropped if it could not be read.
    pub fn record(&self, change: Option<(CallSite, Change)>) {
        let Some((site, Change { state, callee, entry })) = change else {
            return self.events.lose();
        };
        // SAFETY: the VM clears this field, or frees the nmethod, before it frees the method.
        let Some(caller) = (unsafe { self.methods.at(site.code.method()) }) else { return };
        self.events.push(|names| Transition {
            time_us: self.events.clock.micros(),
            site: site.address as u64,
            direct: site.direct,
            state,
            caller: names.of(caller),
            caller_id: site.code.compile_id(),
            callee: callee.map(|callee| (names.of(callee), callee.address() as u64)),
            entry: entry as u64,
        });
    }
}

impl CallSite<'_> {
    /// Where the call leads now.
    pub fn destination(self) -> usize {
        // SAFETY: `Sites::at` found a whole call instruction here.
        unsafe { call_destination(self.address) }.unwrap_or(0)
    }
}
