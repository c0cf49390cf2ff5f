//! The roots of a collector that finds them beside the program, as ZGC and Shenandoah do.
//!
//! A cycle's first pause only arms the threads. Each stack is then scanned by a worker, or by its own
//! thread, before any of its frames runs again. The same closures serve in other phases, so they are
//! listened to only for a while.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use super::adapter::{Parts, weakly};
use crate::hotspot::Objects;
use crate::patch::Action;
use crate::probes::actions::on_exit;
use crate::probes::heap::roots::Roots;
use crate::table::HookRow;

pub struct RootWindow {
    roots: Arc<Roots>,
    objects: Objects,
    /// The number of the pause that opened it, or 0 while it is closed.
    pause: AtomicU64,
}

impl RootWindow {
    pub fn new(parts: &Parts) -> Arc<Self> {
        let (roots, objects) = (parts.roots.clone(), parts.model.objects.clone());
        Arc::new(Self { roots, objects, pause: AtomicU64::new(0) })
    }

    pub fn open(&self, pause: u64) {
        self.pause.store(pause, SeqCst);
    }

    pub fn close(&self) {
        self.open(0);
    }

    /// For a hook on a closure, whose argument is the address of a reference.
    pub fn action(self: &Arc<Self>, row: &HookRow, narrow: bool) -> Action {
        let argument = row.argument;
        on_exit(weakly(self, move |window, call| {
            let (pause, slot) = (window.pause.load(SeqCst), call.arg(argument));
            if pause != 0 {
                // SAFETY: the row names such a closure, which has just brought the slot up to date.
                unsafe { window.roots.note(&window.objects, call.arg(0), slot, narrow, pause) }
            }
        }))
    }
}
