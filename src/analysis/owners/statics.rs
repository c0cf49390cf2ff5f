//! Makes an owner of each static `long` that keeps native blocks. The graph has only its class as their holder.

use std::cmp::Reverse;

use super::answer::{Link, Owner, Step};
use super::heap::Heap;
use crate::analysis::names::simple_name;

/// Cuts them out of `owners`, which are ranked by their native bytes.
pub fn split(heap: &Heap, owners: &mut Vec<Owner>) {
    for (mirror, field, bytes) in &heap.native().statics {
        let Some(class) = owners.iter_mut().find(|owner| owner.tops == [*mirror]) else { continue };
        class.native_bytes -= bytes.resident.min(class.native_bytes);
        class.native_allocated_bytes -= bytes.allocated.min(class.native_allocated_bytes);
        class.native_doubtful_bytes -= bytes.doubtful.min(class.native_doubtful_bytes);
        let holder = format!("{}.{}", field.declarer, field.name);
        let step = Step {
            kind: Link::StaticField,
            link: format!("static {}.{}", simple_name(&field.declarer), field.name),
            field: Some(holder.clone()),
            collapsed: 0,
            class: "long".into(),
            instances: 1,
            name: None,
            blamed: true,
        };
        let owner = Owner {
            key: format!("{} > {holder}", class.key),
            holder,
            kind: step.kind,
            class: step.class.clone(),
            instances: 1,
            native_bytes: bytes.resident,
            native_allocated_bytes: bytes.allocated,
            native_doubtful_bytes: bytes.doubtful,
            path: vec![step],
            ..Owner::default()
        };
        owners.push(owner);
    }
    owners.retain(|owner| owner.native_bytes > 0);
    owners.sort_by_key(|owner| Reverse(owner.native_bytes));
}
