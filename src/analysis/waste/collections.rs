//! What one collection would save. Each rule starts from what the one before has left.

use super::answer::Kind;
use super::ledger::Ledger;
use super::survey::Survey;
use super::unit::Unit;
use crate::analysis::dominators::Node;
use crate::analysis::owners::classes::Form;

/// The slots of a hash table for so many entries: a power of two, at most three quarters full.
fn table(entries: u64) -> u64 {
    (4 * entries).div_ceil(3).next_power_of_two()
}

/// For one that has elements, or that must stay.
pub fn judge(survey: &Survey, unit: &Unit, ledger: &mut Ledger) {
    let Survey { tree, details, layout, .. } = survey;
    let top = unit.layers[0];
    let (mut now, mut trimmed, mut slots, mut entries) = (0, 0, 0, 0);
    for &array in &unit.arrays {
        let (needed, used) = needed(survey, unit, array);
        now += tree.bytes(array);
        trimmed += survey.shortened(array, needed);
        (slots, entries) = (slots + needed.min(details.length(array)), entries + used);
    }
    ledger.add(Kind::UnusedCapacity, top, now - trimmed);

    let box_bytes: u64 = unit.boxes.iter().map(|&it| tree.bytes(it)).sum();
    if unit.nodes > 0 {
        let is_hashed = unit.naming.is_table && !unit.arrays.is_empty();
        (slots, entries) = (if is_hashed { table(unit.nodes) } else { unit.nodes }, unit.nodes);
        let own = tree.bytes(unit.core()) + now + unit.node_bytes;
        let held = survey.weights.of(unit.core()).saturating_sub(own + box_bytes);
        // No collection of primitives has nodes, so they go with the boxes.
        if unit.node_bytes + trimmed > held || 2 * unit.boxes.len() as u64 >= unit.nodes {
            let flat = flat_bytes(survey, unit, slots, is_hashed);
            let linked = tree.bytes(unit.core()) + trimmed + unit.node_bytes;
            ledger.add(Kind::CollectionNodes, top, linked.saturating_sub(flat));
        }
    }

    // A primitive takes the place of a reference, in the slots that are not used too.
    if let Some(&example) = unit.boxes.first() {
        let count = unit.boxes.len() as u64;
        let values: u64 = unit.boxes.iter().map(|&it| survey.fields(it).primitive_bytes).sum();
        let in_all_slots =
            |bytes: u64| (bytes as f64 * slots as f64 / entries.max(1) as f64) as u64;
        let saved = box_bytes + in_all_slots(count * layout.reference);
        ledger.add_many(
            Kind::BoxedNumbers,
            example,
            count,
            saved.saturating_sub(in_all_slots(values)),
        );
    }
}

/// The length that one of its arrays needs, and the entries in it.
fn needed(Survey { heap, details, .. }: &Survey, unit: &Unit, array: Node) -> (u64, u64) {
    let (length, used) = (details.length(array), details.used(array));
    if !unit.naming.is_table && !details.is_scattered(array) {
        return (used, used);
    }
    let is_node = |(_, to)| heap.traits(to).form == Form::Node;
    let entries = if unit.nodes > 0 && unit.arrays.len() == 1 {
        used.max(unit.nodes)
    } else if used < length && details.references(array).next().is_some_and(is_node) {
        // Chains that were not followed: so many entries fill that many buckets, on average.
        (-(length as f64) * (1.0 - used as f64 / length as f64).ln()).round() as u64
    } else {
        used
    };
    (if length >= 2 * table(entries) { table(entries) } else { length }, entries)
}

/// The bytes of a collection that has its elements in arrays of so many slots.
fn flat_bytes(
    Survey { tree, layout, .. }: &Survey,
    unit: &Unit,
    slots: u64,
    is_hashed: bool,
) -> u64 {
    let (array, own) = (layout.array(slots, layout.reference), tree.bytes(unit.core()));
    let order = if is_hashed && unit.naming.is_linked { layout.array(slots, 8) } else { 0 };
    match () {
        _ if unit.naming.is_map => own + 2 * array + order,
        _ if unit.naming.is_set => own + array + order,
        // An `ArrayList` has two numbers and its array.
        _ => own.min(layout.align(layout.header + 8 + layout.reference)) + array,
    }
}
