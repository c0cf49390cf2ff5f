//! The starts and ends of collections, for the probes that follow them.
//!
//! Every collector reports each collection to a tracer at its start and its end, whatever its
//! cause and however many share a VM operation. The table's `collections` rows hook those.

use std::ffi::{CStr, c_char};

use super::actions::on_entry;
use super::{Context, Error};
use crate::hotspot::read;
use crate::patch::Action;
use crate::table::HookRow;

/// The `probe` of the rows.
pub const ROWS: &str = super::rows::COLLECTIONS;

/// What a collector is doing. Starts carry the cause, in HotSpot's words.
#[derive(Clone, Copy)]
pub enum Event {
    /// In the pause, before anything has moved.
    YoungStart(&'static str),
    /// In the pause, with eden empty.
    YoungEnd,
    /// In the pause, before marking.
    FullStart(&'static str),
    /// In the pause, with the heap in its final state.
    FullEnd,
    /// Before root regions are scanned: in the pause that starts the cycle, or just after it on the
    /// marking thread. G1 gives the cause only with that pause's `YoungStart`.
    CycleStart(Option<&'static str>),
    /// Also for a cycle that was aborted or undone.
    CycleEnd,
}

/// The names of `GCCause::Cause`, whose numbers differ between releases.
#[derive(Clone, Copy)]
pub struct Causes(extern "C" fn(u32) -> *const c_char);

impl Causes {
    pub fn new(context: &Context) -> Result<Self, Error> {
        // SAFETY: the row names `GCCause::to_string`, a switch that returns a literal for any number.
        Ok(Self(unsafe { context.function("gc-cause-name") }?))
    }

    fn name(self, cause: u32) -> &'static str {
        // SAFETY: see `new`.
        unsafe { CStr::from_ptr(self.0(cause)) }.to_str().unwrap_or_default()
    }

    /// The number of the cause called `name`.
    pub fn number(self, name: &str) -> Result<u32, Error> {
        (0..64)
            .find(|&cause| self.name(cause) == name)
            .ok_or_else(|| Error::Refused(format!("this JVM has no GC cause {name:?}")))
    }

    /// The action of one of the [`ROWS`], which passes its event to `listener`.
    pub fn action(
        self,
        context: &Context,
        row: &HookRow,
        listener: impl Fn(Event) + Send + Sync + 'static,
    ) -> Result<Action, Error> {
        let event: fn(Causes, u32) -> Event = match &*row.action {
            "young-start" => |causes, cause| Event::YoungStart(causes.name(cause)),
            "young-end" => |_, _| Event::YoungEnd,
            "full-start" => |causes, cause| Event::FullStart(causes.name(cause)),
            "full-end" => |_, _| Event::FullEnd,
            "cycle-start" => |causes, cause| {
                Event::CycleStart(Some(causes.name(cause)).filter(|&name| name != "No GC"))
            },
            "cycle-end" => |_, _| Event::CycleEnd,
            _ => return Err(Error::unknown_action(row)),
        };
        let argument = row.argument;
        // An object's vtable pointer skips the offset to top and the type information.
        let vtable =
            |class| Ok(context.vm.image.find(&format!("vtable for {class}"))?.address + 16);
        // Most rows have no such value, in any table.
        let key = format!("{}.receivers", row.name);
        let receivers = context.rows.value(&key).map_or(Ok(""), |_| context.text(&key))?;
        let receivers =
            receivers.split_whitespace().map(vtable).collect::<Result<Vec<_>, Error>>()?;
        Ok(on_entry(move |call| {
            // SAFETY: the row names a member function of a tracer, and those have vtables.
            if receivers.is_empty() || receivers.contains(&unsafe { read(call.arg(0)) }) {
                listener(event(self, call.arg(argument) as u32));
            }
        }))
    }
}
