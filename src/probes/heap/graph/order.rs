//! A request for a graph.

use super::pipe::Pipe;
use crate::graph::Head;
use crate::hotspot::{RootPlaces, StackChunks};
use crate::probes::{Context, Error};

/// It has the readers that only a graph needs, so that a probe's start does not pay for them.
#[derive(Default)]
pub struct GraphOrder {
    /// What the graph is to say of the JVM, and whether it is to have names.
    pub head: Head,
    pub pipe: Pipe,
    /// Absent on a build whose threads cannot be read. Its roots are then of no known kind.
    pub root_places: Option<RootPlaces>,
    /// Absent before JDK 19.
    pub(super) stack_chunks: Option<StackChunks>,
}

impl GraphOrder {
    /// `names` is as for `--names`.
    pub fn new(context: &Context, names: bool, pipe: Pipe) -> Result<Self, Error> {
        let collector = context.vm.collector().map(|it| it.to_string()).unwrap_or_default();
        let (pid, jvm_version) = (Some(std::process::id()), context.vm.version.clone());
        let variable = |name| context.symbol(&format!("stack-chunk-{name}-offset"));
        let stack_chunks = match context.optional_symbol_name("stack-chunk-stack-offset")? {
            Some(_) => {
                Some([variable("stack")?, variable("size")?, variable("sp")?, variable("flags")?])
            }
            None => None,
        };
        Ok(Self {
            head: Head { pid, jvm_version, collector, names, ..Head::default() },
            pipe,
            root_places: RootPlaces::new(context.vm, &context.table).ok(),
            // SAFETY: the rows name those variables.
            stack_chunks: stack_chunks.map(|variables| unsafe { StackChunks::new(variables) }),
        })
    }

    /// Whether it has been neither served nor cancelled.
    pub fn is_open(&self) -> bool {
        !self.pipe.is_complete() && !self.pipe.is_closed()
    }
}
