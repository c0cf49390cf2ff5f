//! JDK 8 to 22, where the VM first works a change out and may then stage it in a buffer. What the
//! site becomes is read from the description that the VM passes.
//!
//! These releases use a `CompiledIC` for virtual calls that have only one possible callee too.
//! Such a site is reported as direct, as later releases have it.

use std::mem;
use std::ops::Range;
use std::sync::Arc;

use super::site::{CallSite, Change, Path, Sites};
use crate::hotspot::read;
use crate::patch::{Action, Call, Handler};
use crate::probes::{Context, Error};
use crate::recording::SiteState;
use crate::table::HookRow;

type DestinationOf = extern "C" fn(cache: usize) -> usize;

#[derive(Clone, Copy, PartialEq)]
enum Step {
    Monomorphic,
    Megamorphic,
    Clean,
    Bind,
    Unbind,
    Fixup,
}

struct Hook {
    step: Step,
    /// For a clean, the argument that is false if the nmethod is dying. For a megamorphic call, the
    /// thread.
    argument: usize,
    /// Whether the function returns false when it has changed nothing.
    fallible: bool,
    layout: Arc<Layout>,
}

pub struct Layout {
    sites: Arc<Sites>,
    cache_is_direct: Path,
    /// In a `CompiledICInfo`.
    entry: Path,
    value: Path,
    value_is_holder: Path,
    to_interpreter: Path,
    holder_method: usize,
    /// In a `StaticCallInfo`.
    bind_entry: Path,
    bind_callee: Path,
    bind_to_interpreter: Path,
    /// In a `CallInfo`.
    selected: Path,
    destination_of: DestinationOf,
    /// The function that turns a direct call of the interpreter into one of compiled code.
    fixup: Range<usize>,
}

/// The action for a row, if it is one of this module's. `layout` is made at the first such row.
pub fn action(
    context: &Context,
    sites: &Arc<Sites>,
    layout: &mut Option<Arc<Layout>>,
    row: &HookRow,
) -> Result<Option<Action>, Error> {
    let name = row.action.strip_prefix("try-");
    let step = match name.unwrap_or(&row.action) {
        "stage-monomorphic" => Step::Monomorphic,
        "stage-megamorphic" => Step::Megamorphic,
        "stage-clean" => Step::Clean,
        "stage-bind" => Step::Bind,
        "stage-unbind" => Step::Unbind,
        "fixup" => Step::Fixup,
        _ => return Ok(None),
    };
    let layout = match layout {
        Some(layout) => layout.clone(),
        None => layout.insert(Arc::new(Layout::new(context, sites)?)).clone(),
    };
    let fallible = name.is_some();
    let hook = Arc::new(Hook { step, argument: row.argument, fallible, layout });
    Ok(Some(if fallible { Action::Around(hook) } else { Action::Enter(hook) }))
}

impl Handler for Hook {
    fn enter(&self, call: &mut Call) {
        if !self.fallible {
            self.record(call);
        }
    }

    fn exit(&self, call: &mut Call) {
        if call.result() as u8 != 0 {
            self.record(call);
        }
    }
}

impl Hook {
    fn record(&self, call: &Call) {
        let (layout, sites, this) = (&*self.layout, &*self.layout.sites, call.arg(0));
        let is_dying = self.argument != 0 && call.arg(self.argument) as u8 == 0;
        // SAFETY: each arm reads the arguments of the function that its step is for, whose caller
        // has the site locked and the callee in a handle.
        let (site, change) = unsafe {
            let direct = || sites.at(sites.direct_call.follow(this), true);
            match self.step {
                Step::Clean | Step::Unbind if is_dying => return,
                Step::Fixup if !layout.fixup.contains(&call.return_address()) => return,
                Step::Monomorphic => (layout.cache(this), layout.monomorphic(call.arg(1))),
                Step::Megamorphic => {
                    let thread = call.arg(self.argument);
                    (layout.cache(this), layout.megamorphic(this, call.arg(1), thread))
                }
                Step::Clean => (layout.cache(this), Some(Change::CLEAN)),
                Step::Bind => (direct(), layout.bind(call.arg(1))),
                Step::Unbind => (direct(), Some(Change::CLEAN)),
                Step::Fixup => (direct(), sites.call_of(call.arg(1))),
            }
        };
        sites.record(site.zip(change));
    }
}

impl Layout {
    fn new(context: &Context, sites: &Arc<Sites>) -> Result<Self, Error> {
        let path = |name| Path::new(context, name);
        let destination_of = context.symbol("inline-caches-destination")?;
        let fixup = context.vm.image.find(context.symbol_name("inline-caches-fixup")?)?;
        let holder_method = "CompiledICHolder::_holder_metadata|CompiledICHolder::_holder_method";
        Ok(Self {
            sites: sites.clone(),
            cache_is_direct: path("cache-is-direct")?,
            entry: path("info-entry")?,
            value: path("info-value")?,
            value_is_holder: path("info-is-holder")?,
            to_interpreter: path("info-to-interpreter")?,
            holder_method: context.vm.structs.field(holder_method)?,
            bind_entry: path("bind-entry")?,
            bind_callee: path("bind-callee")?,
            bind_to_interpreter: path("bind-to-interpreter")?,
            selected: path("selected-method")?,
            // SAFETY: the row names a getter of this type.
            destination_of: unsafe { mem::transmute::<usize, DestinationOf>(destination_of) },
            fixup: fixup.address..fixup.address + fixup.size,
        })
    }

    /// # Safety
    /// `cache` must be a `CompiledIC` that this thread is changing.
    unsafe fn cache(&self, cache: usize) -> Option<CallSite<'_>> {
        // SAFETY: the caller's contract.
        unsafe {
            self.sites.at(self.sites.cache_call.follow(cache), self.cache_is_direct.flag(cache)?)
        }
    }

    /// # Safety
    /// `info` must be the `CompiledICInfo` that this thread is applying.
    unsafe fn monomorphic(&self, info: usize) -> Option<Change<'_>> {
        // SAFETY: the caller's contract. The value of a call to the interpreter is its method, or
        // a holder of that, which the site's lock keeps from being freed.
        unsafe {
            let mut change =
                self.described(self.entry.follow(info), self.to_interpreter.flag(info)?)?;
            if change.state == SiteState::Interpreter {
                let value = self.value.follow(info);
                let is_holder = self.value_is_holder.flag(info)?;
                let method = if is_holder { read(value + self.holder_method) } else { value };
                change.callee = self.sites.methods.at(method);
            }
            Some(change)
        }
    }

    /// # Safety
    /// `info` must be the `StaticCallInfo` that this thread is applying.
    unsafe fn bind(&self, info: usize) -> Option<Change<'_>> {
        // SAFETY: the caller's contract.
        unsafe {
            let to_interpreter = self.bind_to_interpreter.flag(info)?;
            let change = self.described(self.bind_entry.follow(info), to_interpreter)?;
            Some(Change {
                callee: self.sites.methods.in_handle(self.bind_callee.field(info)),
                ..change
            })
        }
    }

    /// # Safety
    /// `thread` must be this one, and must just have applied the `CallInfo` `info` to `cache`.
    unsafe fn megamorphic(&self, cache: usize, info: usize, thread: usize) -> Option<Change<'_>> {
        let handle = self.selected.field(info);
        // SAFETY: a `CallInfo` is on this thread's stack. A handle is a method and its thread, and
        // that of the resolved method comes just before this one.
        let callee = unsafe {
            let threads = [handle - size_of::<usize>(), handle + size_of::<usize>()];
            let is_handle = threads.iter().all(|&at| read::<usize>(at) == thread);
            is_handle.then(|| self.sites.methods.in_handle(handle))??
        };
        let entry = (self.destination_of)(cache);
        Some(Change { state: SiteState::Megamorphic, callee: Some(callee), entry })
    }

    /// The change to a call of `entry`, if the code there agrees with `to_interpreter`.
    ///
    /// # Safety
    /// As for [`Sites::call_of`].
    unsafe fn described(&self, entry: usize, to_interpreter: bool) -> Option<Change<'_>> {
        // SAFETY: the caller's contract.
        let change = unsafe { self.sites.call_of(entry) }?;
        ((change.state == SiteState::Interpreter) == to_interpreter).then_some(change)
    }
}
