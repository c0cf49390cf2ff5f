//! How to ask G1 for a cycle without harm.
//!
//! Most causes that start a cycle make G1 drop the mixed GCs that are still to come, and with them all
//! that the last cycle was for. So while there are any, a request is for a plain young GC, which G1
//! turns into the next mixed one.

use std::time::Duration;

use crate::hotspot::G1Phase;
use crate::probes::collections::Causes;
use crate::probes::heap::timeline::Timeline;
use crate::probes::{Context, Error};

/// How long the program gets to bring on the next mixed GC by itself.
const MIXED_GC_PATIENCE: Duration = Duration::from_millis(250);

pub struct Trigger {
    /// Unknown on JDK 9 and 10, where the cause that is used drops nothing.
    pub phase: Option<G1Phase>,
    cycle_cause: u32,
    young_cause: u32,
}

impl Trigger {
    pub fn new(context: &Context, heap: usize) -> Result<Self, Error> {
        let vm = context.vm;
        let setters = ["g1-sets-young-only", "g1-sets-before-mixed", "g1-sets-wants-cycle"];
        let [young_only, before_mixed, wants_cycle] =
            setters.map(|it| context.optional_symbol_name(it));
        let phase = match [young_only?, before_mixed?, wants_cycle?] {
            [Some(young_only), Some(before_mixed), Some(wants_cycle)] => {
                let vtables = ["g1-policy-vtable", "g1-extended-policy-vtable"];
                let vtables = Vec::from_iter(vtables.into_iter().flat_map(|it| context.symbol(it)));
                G1Phase::in_policy(vm, heap, &vtables, [young_only, before_mixed, wants_cycle])
            }
            [.., Some(wants_cycle)] => match context.optional_value("g1-phases")? {
                Some(_) => G1Phase::numbered(vm, heap, wants_cycle, context.text("g1-phases")?),
                None => G1Phase::in_heap(vm, heap, wants_cycle),
            },
            _ => Ok(None),
        };
        let causes = Causes::new(context)?;
        Ok(Self {
            // A build that has inlined one of those functions still gives censuses.
            phase: phase.unwrap_or_default(),
            cycle_cause: causes.number(context.text("request-cause")?)?,
            young_cause: causes.number(context.text("g1-young-cause")?)?,
        })
    }

    fn must_wait(&self) -> bool {
        self.phase.as_ref().is_some_and(G1Phase::has_mixed_gcs_to_do)
    }

    pub fn is_ready(&self, timeline: &Timeline) -> bool {
        !self.must_wait() || timeline.latest().is_none_or(|it| it.at.elapsed() >= MIXED_GC_PATIENCE)
    }

    pub fn cause(&self) -> u32 {
        if self.must_wait() { self.young_cause } else { self.cycle_cause }
    }
}
