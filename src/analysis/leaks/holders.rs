//! Sums up the growth that each field is blamed for.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::blame::{Blame, Flow};
use super::history::{ClassId, FieldId, Held, History};
use super::{Cause, Content, Holder, LeakedLoaders, MIN_SNAPSHOTS, Point, Suspect};
use crate::analysis::names::is_plumbing;
use crate::analysis::place::PlaceKind;
use crate::recording::Snapshot;

/// How many lines of each kind of evidence a suspect has.
const EVIDENCE: usize = 5;

/// The fields to blame for `least` bytes of growth or more, or for leaked class loaders, which
/// fill metaspace long before the heap.
pub fn suspects(history: &History, snapshots: &[&Snapshot], least: f64) -> Vec<Suspect> {
    let mut blame = Blame::new(history);
    let mut by_field: BTreeMap<FieldId, Vec<Flow>> = BTreeMap::new();
    for flow in blame.flows() {
        by_field.entry(flow.chain[flow.chain.len() - 1]).or_default().push(flow);
    }
    let suspect = |(field, mut flows): (FieldId, Vec<Flow>)| {
        flows.sort_by(|a, b| per_hour(history, b).total_cmp(&per_hour(history, a)));
        let loaders = flows.iter().find_map(|flow| flow.loader).map(|loader| {
            let class = &history.classes[blame.reloaded_class(loader)];
            let (loader, count) = (history.classes[loader].name.into(), class.copies.now);
            LeakedLoaders {
                loader,
                class: class.name.into(),
                count,
                per_hour: class.copies.per_hour(),
            }
        });
        let growth = flows.iter().filter_map(|flow| {
            Some(history.fields[flow.chain[0]].bytes.trend?.growth * flow.share)
        });
        let growth: f64 = growth.sum();
        if growth < least && loaders.is_none() {
            return None;
        }
        let suspect = Case { history, field, flows }.suspect(snapshots)?;
        Some(Suspect { growth_bytes: growth as u64, loaders, ..suspect })
    };
    by_field.into_iter().filter_map(suspect).collect()
}

/// Whether a few fields account for the growth of a class. They have then been judged one by one,
/// which is sharper: a cache that fills and a batch in progress can add up to a steady climb.
pub fn account_for(history: &History, snapshots: &[&Snapshot], class: &Suspect) -> bool {
    let Some(id) = history.class_id(&class.class) else { return false };
    let last = snapshots.len() - 1;
    let since = snapshots.partition_point(|s| s.number <= class.since_snapshot).saturating_sub(1);
    let gain = |&field: &FieldId| {
        let field = &history.fields[field];
        let held = &field.held[&id];
        match field.bytes.trend {
            Some(_) => held.bytes as f64,
            None if snapshots.len() < MIN_SNAPSHOTS => 0.0,
            None => {
                held.instances.change(since, last) / held.instances.now.max(1) as f64
                    * held.bytes as f64
            }
        }
    };
    let mut gains: Vec<f64> = history.classes[id].held_by.iter().map(gain).collect();
    gains.sort_by(|a, b| b.total_cmp(a));
    gains.iter().take(EVIDENCE).sum::<f64>() >= class.growth_bytes as f64 / 2.0
}

pub fn holder(history: &History, field: FieldId) -> Holder {
    let field = &history.fields[field];
    Holder { place: field.place.owned(), container: history.classes[field.container].name.into() }
}

fn per_hour(history: &History, flow: &Flow) -> f64 {
    history.fields[flow.chain[0]].bytes.per_hour() * flow.share
}

/// A field, and the flows that end at it, fastest first.
struct Case<'a> {
    history: &'a History<'a>,
    field: FieldId,
    flows: Vec<Flow>,
}

impl Case<'_> {
    fn suspect(&self, snapshots: &[&Snapshot]) -> Option<Suspect> {
        let history = self.history;
        let trend = history.fields[self.flows[0].chain[0]].bytes.trend?;
        let own = &history.fields[self.field].bytes;
        let steady = if own.trend.is_some() { 0.0 } else { own.now as f64 };
        let mut values = vec![steady; snapshots.len()];
        for flow in &self.flows {
            let bytes = &history.fields[flow.chain[0]].bytes;
            for (sum, value) in values.iter_mut().zip(&bytes.values) {
                let now = bytes.now as f64;
                *sum += now * self.stock(flow) - (now - value) * flow.share;
            }
        }
        let contents = self.contents();
        let headline = self.headline(&contents)?;
        let mut largest: Vec<Content> = contents.into_values().collect();
        largest.sort_by_key(|content| Reverse(content.bytes));
        largest.truncate(EVIDENCE);
        let holders = |fields: &[FieldId]| fields.iter().map(|&id| holder(history, id)).collect();
        let cause = |flow: &Flow| Cause {
            through: flow.chain.iter().rev().skip(1).map(|&id| holder(history, id)).collect(),
            bytes_per_hour: per_hour(history, flow),
        };
        Some(Suspect {
            holder: Some(holder(history, self.field)),
            instances: headline.instances,
            bytes: values[values.len() - 1].round() as u64,
            bytes_per_hour: self.flows.iter().map(|flow| per_hour(history, flow)).sum(),
            estimated: self.flows.iter().any(|flow| self.stock(flow) < 1.0),
            contents: largest,
            causes: self.flows.iter().take(EVIDENCE).map(cause).collect(),
            reached_from: holders(&self.way_in()),
            alternatives: holders(&self.flows[0].rivals),
            ..Suspect::new(&headline.class, &trend, Point::series(snapshots, &values))
        })
    }

    /// The share of what the flow's first field holds now that is this suspect's.
    fn stock(&self, flow: &Flow) -> f64 {
        let now = self.history.fields[flow.chain[0]].bytes.now as f64;
        flow.age.map_or(flow.share, |age| (per_hour(self.history, flow) * age / now).min(1.0))
    }

    fn contents(&self) -> BTreeMap<ClassId, Content> {
        let mut stocks: Vec<_> = self.flows.iter().map(|f| (f.chain[0], self.stock(f))).collect();
        if stocks.iter().all(|stock| stock.0 != self.field) {
            stocks.push((self.field, 1.0));
        }
        let mut contents = BTreeMap::new();
        for (field, stock) in stocks {
            // Further down, what does not grow belongs to other owners.
            let all = &self.history.fields[field].held;
            let grows = |held: &Held| held.instances.trend.is_some();
            let whole = field == self.field || !all.values().any(grows);
            for (&id, held) in all.iter().filter(|(_, held)| whole || grows(held)) {
                let class = self.history.classes[id].name;
                let content = contents.entry(id).or_insert_with(|| Content::new(class));
                content.instances += (held.instances.now as f64 * stock).round() as u64;
                content.bytes += (held.bytes as f64 * stock).round() as u64;
            }
        }
        contents
    }

    /// The class that says best what is leaking: one that the field itself gains, and rather the
    /// application's own, or a value, than a collection's innards.
    fn headline(&self, contents: &BTreeMap<ClassId, Content>) -> Option<Content> {
        let own = &self.history.fields[self.field].held;
        let rank = |id: &ClassId| {
            let name = self.history.classes[*id].name;
            let gained = own.get(id).is_some_and(|held| held.instances.trend.is_some());
            let innards = name.starts_with("java.util.") && name.contains('$')
                || name.ends_with("$Entry")
                || name.starts_with("[L");
            let gains = own.values().any(|held| held.instances.trend.is_some());
            (
                gained,
                own.contains_key(id),
                gains && !is_plumbing(name),
                !innards,
                contents[id].bytes,
            )
        };
        let best = contents.keys().max_by_key(|id| rank(id))?;
        // The arrays inside strings are better known as strings.
        let find = |name| self.history.class_id(name).and_then(|id| contents.get(&id));
        let best = &contents[best];
        let are_these = |strings: &&Content| {
            let chars =
                find("[C").is_some_and(|chars| chars.instances * 10 >= strings.instances * 9);
            best.class == if chars { "[C" } else { "[B" }
                && strings.instances * 10 >= best.instances * 9
        };
        Some(find("java.lang.String").filter(are_these).unwrap_or(best).clone())
    }

    /// The fields that lead to the blamed one, nearest first, for as long as there is no doubt.
    fn way_in(&self) -> Vec<FieldId> {
        let History { classes, fields, .. } = self.history;
        let mut way = vec![self.field];
        while way.len() <= 2 * EVIDENCE {
            let field = &fields[way[way.len() - 1]];
            let Some(owner) = field.owner.filter(|_| field.place.kind != PlaceKind::Static) else {
                break;
            };
            let most = |id: &&FieldId| {
                fields[**id].held[&owner].instances.now * 5 >= classes[owner].instances.now * 4
            };
            match classes[owner].held_by.iter().find(most) {
                Some(&next) if !way.contains(&next) => way.push(next),
                _ => break,
            }
        }
        way.split_off(1)
    }
}
