//! A request for a graph.

use std::sync::Mutex;

use super::native::looks::Blocks;
use super::pipe::Pipe;
use crate::graph::{HashKey, Head, Occasion};
use crate::hotspot::{Pauses, RootPlaces, Slots, StackChunks};
use crate::probes::{Context, Error};
use crate::recording::Process;

/// It has the readers that only a graph needs, so that a probe's start does not pay for them.
#[derive(Default)]
pub struct GraphOrder {
    /// What the graph is to say of the JVM, and whether it is to have names and keys.
    pub head: Head,
    pub pipe: Pipe,
    /// The latest reading of the process's memory, which the collector's thread cannot take itself.
    pub process: Mutex<Option<Process>>,
    pub blocks: Blocks,
    /// Absent on a build whose threads cannot be read. Its roots are then of no known kind.
    pub root_places: Option<RootPlaces>,
    /// Absent on a build that has inlined the functions that they call. The graph then says that it is not
    /// of one moment, or lacks what only a loader's handles keep.
    pub pauses: Option<Pauses>,
    pub slots: Option<Slots>,
    /// Whether the pause that finishes it may take as long as it needs.
    pub allows_pause: bool,
    /// With more live bytes than this, it also has what the program drops while it is taken.
    pub spike_above: Option<u64>,
    /// Present if the primitive arrays are to be hashed.
    pub hash_key: Option<HashKey>,
    /// Whether a concurrent cycle unloads no class, and whether a full GC does not.
    pub(super) keeps_classes: [bool; 2],
    /// Absent before JDK 19.
    pub(super) stack_chunks: Option<StackChunks>,
}

/// The reader for the frames of virtual threads, from JDK 19.
pub fn stack_chunks(context: &Context) -> Result<Option<StackChunks>, Error> {
    if context.optional_symbol_name("stack-chunk-stack-offset")?.is_none() {
        return Ok(None);
    }
    let variable = |name| context.symbol(&format!("stack-chunk-{name}-offset"));
    let variables = [variable("stack")?, variable("size")?, variable("sp")?, variable("flags")?];
    // SAFETY: the rows name those variables.
    Ok(Some(unsafe { StackChunks::new(variables) }))
}

impl GraphOrder {
    /// `names` is as for `--names`.
    pub fn new(context: &Context, names: bool, pipe: Pipe) -> Result<Self, Error> {
        let collector = context.vm.collector().map(|it| it.to_string()).unwrap_or_default();
        let (pid, jvm_version) = (Some(std::process::id()), context.vm.version.clone());
        // A graph may be written in a pause, which is no time to read symbols.
        crate::probes::native::name_frames();
        let (vm, table) = (context.vm, &context.table);
        let in_full_gc = vm.flag("ClassUnloading")?;
        let in_cycle = context.optional_value("cycle-unloads-flag")?.is_none()
            || vm.flag(context.text("cycle-unloads-flag")?)?;
        let deduplicates_strings = vm.has_feature("UseStringDeduplication");
        Ok(Self {
            head: Head {
                pid,
                jvm_version,
                collector,
                names,
                deduplicates_strings,
                ..Head::default()
            },
            pipe,
            process: Mutex::default(),
            blocks: Blocks::new(vm, table),
            root_places: RootPlaces::new(vm, table).ok(),
            pauses: Pauses::new(vm, table).ok(),
            slots: Slots::new(vm, table).ok(),
            allows_pause: false,
            spike_above: None,
            hash_key: None,
            keeps_classes: [!(in_full_gc && in_cycle), !in_full_gc],
            stack_chunks: stack_chunks(context)?,
        })
    }

    pub fn allowing_pause(self, allows_pause: bool) -> Self {
        Self { allows_pause, ..self }
    }

    pub fn on(mut self, occasion: Option<Occasion>) -> Self {
        self.head.occasion = occasion;
        self
    }

    /// Whether it has been neither served nor cancelled.
    pub fn is_open(&self) -> bool {
        !self.pipe.is_complete() && !self.pipe.is_closed()
    }
}
