//! JDK 23 and later, where the VM patches a call at once. Its new destination tells what it became.

use std::mem;
use std::sync::Arc;

use super::site::{CallSite, Change, Path, Sites};
use crate::patch::{Action, Call, Handler};
use crate::probes::{Context, Error};
use crate::recording::SiteState;
use crate::table::HookRow;

type SelectedMethod = extern "C" fn(call_info: usize) -> usize;

#[derive(Clone, Copy, PartialEq)]
enum Step {
    Monomorphic,
    Megamorphic,
    Clean,
    Bind,
    Unbind,
}

struct Hook {
    step: Step,
    sites: Arc<Sites>,
    /// From a `CompiledIC` to its nmethod, and to the method that it speculates on.
    cache_code: Path,
    cache_callee: Path,
    selected_method: SelectedMethod,
}

/// The action for a row, if it is one of this module's.
pub fn action(
    context: &Context,
    sites: &Arc<Sites>,
    row: &HookRow,
) -> Result<Option<Action>, Error> {
    let step = match &*row.action {
        "monomorphic" => Step::Monomorphic,
        "megamorphic" => Step::Megamorphic,
        "clean" => Step::Clean,
        "bind" => Step::Bind,
        "unbind" => Step::Unbind,
        _ => return Ok(None),
    };
    let selected_method = context.symbol("inline-caches-selected-method")?;
    Ok(Some(Action::Around(Arc::new(Hook {
        step,
        sites: sites.clone(),
        cache_code: Path::new(context, "cache-code")?,
        cache_callee: Path::new(context, "cache-callee")?,
        // SAFETY: the row names a getter of this type.
        selected_method: unsafe { mem::transmute::<usize, SelectedMethod>(selected_method) },
    }))))
}

impl Handler for Hook {
    fn enter(&self, call: &mut Call) {
        if self.step == Step::Megamorphic {
            // SAFETY: this is a call of the row's function.
            call.scratch[0] = unsafe { self.site(call) }.map_or(0, CallSite::destination);
        }
    }

    fn exit(&self, call: &mut Call) {
        // SAFETY: this is a call of the row's function, whose caller still has the site locked.
        unsafe {
            let site = self.site(call);
            // The VM leaves a site as it is if there is no stub to be had for it.
            if site.is_none_or(|site| site.destination() != call.scratch[0]) {
                self.sites.record(site.and_then(|site| Some((site, self.change(site, call)?))));
            }
        }
    }
}

impl Hook {
    /// # Safety
    /// `call` must be one of the function that the step is for.
    unsafe fn site(&self, call: &Call) -> Option<CallSite<'_>> {
        let (sites, this) = (&*self.sites, call.arg(0));
        // SAFETY: the caller's contract.
        unsafe {
            if matches!(self.step, Step::Bind | Step::Unbind) {
                return sites.at(sites.direct_call.follow(this), true);
            }
            let site = sites.at(sites.cache_call.follow(this), false)?;
            (site.code.address() == self.cache_code.follow(this)).then_some(site)
        }
    }

    /// # Safety
    /// As for [`site`](Self::site), which must have given `site`, once the function has returned.
    unsafe fn change(&self, site: CallSite, call: &Call) -> Option<Change<'_>> {
        let (sites, entry) = (&*self.sites, site.destination());
        // SAFETY: the caller's contract. Each callee is in a handle, or is the receiver's method.
        unsafe {
            let callee = match self.step {
                Step::Clean | Step::Unbind => return Some(Change::CLEAN),
                Step::Megamorphic => {
                    let callee = sites.methods.at((self.selected_method)(call.arg(1)));
                    return Some(Change { state: SiteState::Megamorphic, callee, entry });
                }
                Step::Monomorphic => sites.methods.at(self.cache_callee.follow(call.arg(0))),
                Step::Bind => sites.methods.in_handle(call.arg(1)),
            };
            // A direct call reaches the interpreter through a stub in its own nmethod.
            let state = match site.code.has_stub_at(entry) {
                true => SiteState::Interpreter,
                false => sites.call_of(entry)?.state,
            };
            Some(Change { state, callee, entry })
        }
    }
}
