//! Guesses what an entry retains, from a few of the objects that it leads to.
//!
//! The guess only sets the entry's chance to be sampled, which the graph records. So a bad one widens the
//! margins, and biases nothing.

use super::form::Forms;
use super::objects::Objects;
use crate::graph::model::Id;

/// How many objects one probe looks at, if it has the credit, and how many in any case.
const MOST_OBJECTS: usize = 128;
const LEAST_OBJECTS: usize = 4;
/// All probes together look at no more than so many objects for each that the heap has.
const CREDIT: usize = 2;
/// So many elements stand for all of an array.
const ELEMENTS: usize = 8;
/// What has no end in sight is taken to be so many times larger.
const OPEN_ENDED: f64 = 16.0;
/// An object that more probes than this have met is shared, and no entry's.
const MOST_SHARERS: u32 = 2;
const RECENT_BITS: u32 = 14;

#[derive(Clone, Copy, Default)]
struct Met {
    object: Id,
    probe: u32,
    times: u32,
}

pub struct Prober {
    /// The objects that were met lately, by a hash of their ids.
    recent: Vec<Met>,
    probe: u32,
    credit: usize,
}

impl Prober {
    pub fn new() -> Self {
        Self { recent: vec![Met::default(); 1 << RECENT_BITS], probe: 0, credit: 1 << 20 }
    }

    /// To be called for each object of the heap.
    #[inline]
    pub fn earn(&mut self) {
        self.credit += CREDIT;
    }

    /// The bytes that only `starts` seem to lead to, and how many objects were looked at.
    pub fn weigh<O: Objects>(
        &mut self,
        (objects, forms): (&mut O, &mut Forms),
        starts: impl Iterator<Item = O::Object>,
    ) -> (f64, usize) {
        self.probe = self.probe.wrapping_add(1);
        let limit = self.credit.clamp(LEAST_OBJECTS, MOST_OBJECTS);
        // Breadth first, each with the number of objects that it stands for.
        let mut queue = Vec::with_capacity(16);
        queue.extend(starts.map(|start| (start, 1.0)));
        let (mut bytes, mut done) = (0.0, 0);
        while let Some(&(object, times)) = queue.get(done).filter(|_| done < limit) {
            done += 1;
            if !self.is_own(objects.id(object)) {
                continue;
            }
            bytes += times * objects.bytes(object) as f64;
            if queue.len() > limit {
                continue;
            }
            let form = forms.of(objects, object);
            let fields = form.references.iter().filter_map(|&it| objects.reference(object, it));
            queue.extend(fields.map(|target| (target, times)));
            if form.elements() == Some(b'L') {
                let length = objects.length(object);
                let step = length.div_ceil(ELEMENTS).max(1);
                let some = (0..length).step_by(step).filter_map(|it| objects.element(object, it));
                queue.extend(some.map(|element| (element, times * step as f64)));
            }
        }
        self.credit = self.credit.saturating_sub(done);
        let is_open = done == MOST_OBJECTS && queue.len() > done;
        (if is_open { OPEN_ENDED * bytes } else { bytes }, done)
    }

    /// Whether the object is new to this probe, and does not seem to be shared.
    fn is_own(&mut self, object: Id) -> bool {
        let place = object.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - RECENT_BITS);
        let met = &mut self.recent[place as usize];
        if met.object != object {
            *met = Met { object, probe: self.probe, times: 1 };
            return true;
        } else if met.probe == self.probe {
            return false;
        }
        (met.probe, met.times) = (self.probe, met.times.saturating_add(1));
        met.times <= MOST_SHARERS
    }
}
