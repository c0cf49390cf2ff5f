//! Sums up the growth that each field is blamed for.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::blame::{Blame, Flow};
use super::history::{ClassId, Field, FieldId, Held, History};
use super::trend::Trend;
use super::{
    Cause, Content, EVIDENCE, Holder, LeakedLoaders, MIN_SNAPSHOTS, Point, Suspect, shapes,
};
use crate::analysis::names::is_plumbing;
use crate::analysis::place::PlaceKind;
use crate::recording::Snapshot;

/// The fields to blame for `least` bytes of growth or more, or for leaked class loaders, which
/// fill metaspace long before the heap. With them comes the share of each field's growth that some
/// field is blamed for.
pub fn suspects(
    history: &History,
    snapshots: &[&Snapshot],
    least: f64,
) -> (Vec<Suspect>, Vec<f64>) {
    let (mut blame, mut blamed) = (Blame::new(history), vec![0.0; history.fields.len()]);
    let mut by_field: BTreeMap<FieldId, Vec<Flow>> = BTreeMap::new();
    for flow in blame.flows() {
        blamed[flow.chain[0]] += flow.share;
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
    (by_field.into_iter().filter_map(suspect).collect(), blamed)
}

/// The shares of a class's growth that some field is blamed for, and that a few others have.
/// Fields are judged one by one, which is sharper: a cache that fills and a batch in progress can
/// add up to a steady climb.
pub fn account_for(
    history: &History,
    snapshots: &[&Snapshot],
    blamed: &[f64],
    class: &Suspect,
) -> (f64, f64) {
    let Some(id) = history.class_id(&class.class) else { return (0.0, 0.0) };
    let last = snapshots.len() - 1;
    let since = snapshots.partition_point(|s| s.number <= class.since_snapshot).saturating_sub(1);
    let (mut growing, mut others) = (0.0, Vec::new());
    for &field in &history.classes[id].held_by {
        let (field, blamed) = (&history.fields[field], blamed[field]);
        let held = &field.held[&id];
        let gained = held.instances.change(since, last) / held.instances.now.max(1) as f64;
        match field.bytes.trend {
            Some(trend) => {
                // By bytes, since one array that grows is no more instances.
                let gain = trend.growth.min(held.bytes as f64);
                growing += gain * blamed;
                others.push(gain * (1.0 - blamed));
            }
            None if snapshots.len() < MIN_SNAPSHOTS => {}
            None => others.push(gained * held.bytes as f64),
        }
    }
    others.sort_by(|a, b| b.total_cmp(a));
    // The class may have gone on growing after the last snapshot with holders.
    let end = class.series.iter().rfind(|point| point.snapshot <= snapshots[last].number);
    let later = class.bytes.saturating_sub(end.map_or(0, |point| point.bytes));
    let growth = class.growth_bytes.saturating_sub(later).max(class.growth_bytes / 2).max(1) as f64;
    (growing / growth, others.iter().take(EVIDENCE).sum::<f64>() / growth)
}

/// The fields without a trend that rose by `least` bytes or more at the end, and those whose few
/// objects were enlarged by as much. A buffer may stand still for as long as the JVM has run.
pub fn jumps(history: &History, snapshots: &[&Snapshot], least: f64) -> Vec<Suspect> {
    let jump = |(id, field): (FieldId, &Field)| {
        let values = &field.bytes.values;
        let to = values.len().checked_sub(1)?;
        if field.bytes.trend.is_some() || field.place.kind.is_collectable() || values[to] < least {
            return None;
        }
        let is_buffer = field.objects.now <= 2 * EVIDENCE as u64;
        let mended = || shapes::enlargements(&shapes::without_stray(values)?);
        let enlarged = shapes::enlargements(values).or_else(mended).and_then(|mut all| all.pop());
        let from = match enlarged.filter(|&at| is_buffer && at * 10 > to) {
            Some(at) => at - 1,
            None if shapes::late_rise(values)? < least => return None,
            None => (0..to).max_by(|&a, &b| {
                let rise = |at: usize| values[at + 1] - values[at];
                rise(a).total_cmp(&rise(b))
            })?,
        };
        let growth = values[to] - values[from];
        let ms = snapshots[to].summary.time_ms.saturating_sub(snapshots[0].summary.time_ms);
        let per_hour = growth * 3.6e6 / ms.max(1) as f64;
        let trend = Trend { from, to, growth, per_hour, rises: 1, steps: to - from };
        let (&class, held) = field.held.iter().max_by_key(|(_, held)| held.bytes)?;
        (growth >= least).then(|| Suspect {
            holder: Some(holder(history, id)),
            instances: held.instances.now,
            bytes: field.bytes.now,
            ..Suspect::new(history.classes[class].name, &trend, Point::series(snapshots, values))
        })
    };
    history.fields.iter().enumerate().filter_map(jump).collect()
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
        let shares = self.flows.iter().map(|flow| (flow.chain[0], self.stock(flow)));
        let shares = shares.chain(own.trend.is_none().then_some((self.field, 1.0)));
        Some(Suspect {
            holder: Some(holder(history, self.field)),
            shares: shares.map(|(field, share)| (holder(history, field), share)).collect(),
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
                self.carried_by(*id, contents) >= 0.1 && name != "java.lang.ref.Finalizer",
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

    /// The share of the suspect that is in the instances of a class, or grows in their fields.
    fn carried_by(&self, class: ClassId, contents: &BTreeMap<ClassId, Content>) -> f64 {
        let passes = |flow: &&Flow| {
            let below = &flow.chain[..flow.chain.len() - 1];
            // Any part of a class loader keeps all of it.
            flow.loader.is_some()
                || below.iter().any(|&field| self.history.fields[field].owner == Some(class))
        };
        let rate = |flow: &Flow| per_hour(self.history, flow);
        let below = self.flows.iter().filter(passes).map(rate).sum::<f64>();
        let all: u64 = contents.values().map(|content| content.bytes).sum();
        contents[&class].bytes as f64 / all.max(1) as f64
            + below / self.flows.iter().map(rate).sum::<f64>()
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
