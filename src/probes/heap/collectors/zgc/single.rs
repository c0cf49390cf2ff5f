//! ZGC without generations. It marks what the program and its workers come upon, which is no
//! snapshot: an object that is replaced before either reaches it is not marked, and nor is its successor.

use std::sync::{Arc, Mutex};

use super::driver::{Apart, Driver, State};
use crate::hotspot::{NoGc, Objects, Oop, Pointers, ZMarked, read};
use crate::patch::{Action, Call};
use crate::probes::actions::{on_entry, on_exit};
use crate::probes::collections::Event;
use crate::probes::heap::clock::thread_time;
use crate::probes::heap::collectors::adapter::{
    Adapter, Concurrent, Parts, Progress, require, weakly,
};
use crate::probes::heap::collectors::cycle::Cycle;
use crate::probes::heap::collectors::root_window::RootWindow;
use crate::probes::heap::outbox::Taken;
use crate::probes::heap::stop::Stop;
use crate::probes::{Context, Error, Hooks, lock};
use crate::recording::Margin;
use crate::table::HookRow;

/// A thread clears one array at a time, and no more threads than this can be told apart as roots.
const MAX_UNFINISHED: usize = 1 << 16;

struct Single {
    driver: Driver<()>,
    roots: Arc<RootWindow>,
    /// The addresses of the variables with the number of the cycle, and with the view that it uses.
    sequence: usize,
    view: usize,
    /// They make ZGC keep the descriptors of the pages that it frees, and let them go.
    keep_pages: extern "C" fn(allocator: usize),
    release_pages: extern "C" fn(allocator: usize),
    /// The arrays that threads were clearing when the cycle began. ZGC marks them, and does not look in.
    unfinished: Mutex<Vec<usize>>,
}

pub fn adapter(context: &Context, parts: Parts) -> Result<Arc<dyn Adapter>, Error> {
    if context.vm.has_feature("ZVerifyViews") {
        return Err(Error::Refused("ZGC is not supported with -XX:+ZVerifyViews".into()));
    }
    // SAFETY: the rows name members of the page allocator that take no argument.
    let (keep_pages, release_pages) =
        unsafe { (context.function("z-keep-pages")?, context.function("z-release-pages")?) };
    Ok(Arc::new(Single {
        roots: RootWindow::new(&parts),
        driver: Driver::new(context, parts)?,
        sequence: context.symbol("z-sequence")?,
        view: context.symbol("z-view")?,
        keep_pages,
        release_pages,
        unfinished: Mutex::default(),
    }))
}

impl Single {
    fn start(&self, _: &Call) {
        lock(&self.unfinished).clear();
        // SAFETY: the row has this called in the pause that starts marking.
        let pause = unsafe { self.driver.start(self.driver.parts.heap.used(), ()) };
        pause.inspect(|&pause| self.roots.open(pause));
    }

    fn note_unfinished(&self, call: &Call) {
        let mut unfinished = lock(&self.unfinished);
        if unfinished.len() < MAX_UNFINISHED {
            unfinished.push(call.result());
        }
    }

    fn walk(&self, _: &Call) {
        self.roots.close();
        self.driver.cycles.finish(|cycle| self.census(cycle));
    }

    fn census(&self, cycle: &mut Cycle<State<()>>) -> Result<Taken, Stop> {
        let (Driver { parts, pages, .. }, start) = (&self.driver, thread_time());
        let unfinished = std::mem::take(&mut *lock(&self.unfinished));
        (unfinished.len() < MAX_UNFINISHED).then_some(()).ok_or(Stop::NoMemory)?;
        cycle.pressure = cycle.pressure.insisting(cycle.gc.order.insists());
        let first_view = &parts.model.objects.heap;
        // SAFETY: the row has this called by the driver, as it is about to choose pages. The variables
        // change only in its own pauses. Marking has just touched every object through that view, which
        // is as long as the first.
        unsafe {
            let (sequence, view) = (read(self.sequence), read::<usize>(self.view));
            let pointers = Pointers::viewed(first_view.start - 1, view);
            let model = parts.model.with_pointers(view..view + first_view.len(), pointers);
            (self.keep_pages)(pages.allocator);
            let marked = pages.marked(&model.objects, sequence, |_| true);
            (self.release_pages)(pages.allocator);
            let mut marked = marked?;
            let apart = set_apart(&model.objects, &mut marked, &unfinished);
            let marked = (&model, &marked, thread_time() - start);
            // Whatever is alive and has no mark is on a page that is newer than the cycle.
            let missing_bytes = parts.heap.used().saturating_sub(cycle.heap_used);
            let margin = (missing_bytes > 0).then_some(Margin { missing_bytes, dead_bytes: 0 });
            let taken = self.driver.walk(cycle, marked, &apart, || parts.heap.used())?;
            Ok(taken.within(margin))
        }
    }
}

/// Takes the arrays of references among `unfinished` out of `marked`, since their elements may be junk.
/// One that a reference leads to has been finished, and is then followed as a newer object is.
///
/// # Safety
/// The marks must hold.
unsafe fn set_apart(objects: &Objects, marked: &mut ZMarked, unfinished: &[usize]) -> Apart {
    let mut apart = Apart::default();
    for address in unfinished.iter().filter_map(|&it| objects.address_of(it)) {
        // SAFETY: it is read only if it is marked.
        let array = unsafe { Oop::new(address, NoGc::new(objects)) };
        if marked.marks.contains(address)
            && objects.reference_elements(objects.klass(array)).is_some()
        {
            marked.marks.remove(address);
            apart.counts.add_object(objects, array);
        }
    }
    marked.bytes = marked.bytes.saturating_sub(apart.counts.total().bytes);
    apart
}

impl Adapter for Single {
    fn action(self: Arc<Self>, row: &HookRow) -> Result<Action, Error> {
        Ok(match &*row.action {
            "start-marking" => on_exit(weakly(&self, Self::start)),
            "note-unfinished-array" => on_exit(weakly(&self, Self::note_unfinished)),
            "note-marked-root" => self.roots.action(row, false),
            "read-marks" => on_entry(weakly(&self, Self::walk)),
            "stall" => self.driver.stall_action(),
            _ => return Err(Error::unknown_action(row)),
        })
    }

    fn follow(&self, event: Event) {
        self.driver.follow(event);
    }

    fn stand_down(&self) {
        self.driver.stand_down();
    }

    fn release(&self) {
        self.roots.close();
    }

    fn concurrent(&self) -> Option<&dyn Concurrent> {
        Some(self)
    }
}

impl Concurrent for Single {
    fn progress(&self) -> Option<Progress> {
        self.driver.cycles.progress()
    }

    fn accept_graph(&self, hooks: &Hooks) -> Result<(), Error> {
        require(hooks, "note-marked-root")
    }

    fn prepare_request(&self) -> u32 {
        self.driver.request_cause
    }

    fn has_full_gc_on_demand(&self) -> bool {
        false
    }
}
