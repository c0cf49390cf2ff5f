//! The picture of a census, which knows how much each field holds of each class, but not which
//! instance holds what.
//!
//! The fields of a class hang below the one field that holds nearly all of its instances. If there is
//! none, or if they only lead to each other, they stand at the top. So every charge is drawn once.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::model::{Name, Picture};
use super::sketch::{Draft, DraftId, Ownership, Sketch, WHOLE};
use crate::analysis::names::{family, source_name};
use crate::analysis::owners::Amount;
use crate::analysis::place::{Place, PlaceKind};
use crate::analysis::references::unattributed;
use crate::recording::Census;

/// The percentage of a class's instances that a field must hold to be given what they hold.
const NEARLY_ALL: u64 = 95;

/// By the name of a class, without the serial number of a hidden one.
type Amounts<'a> = BTreeMap<&'a str, Amount>;
/// A field. Roots have no name, so they are told apart by the class of what they point to.
type Key<'a> = (Place<&'a str>, &'a str);
type Fields<'a> = BTreeMap<Key<'a>, Amounts<'a>>;

/// For a census without holders: its packages, and their classes.
pub fn of_classes(census: &Census, earlier: Option<&Census>) -> Picture {
    fn amounts(census: &Census) -> Amounts<'_> {
        by_name(census, census.classes.iter().map(|it| (it.instances, it.bytes)))
    }
    let (before, mut sketch) = (earlier.map(amounts), Sketch::new());
    let mut packages = BTreeMap::from([(String::new(), WHOLE)]);
    for (name, amount) in amounts(census) {
        let (source, mut parent) = (source_name(name), WHOLE);
        // The first word alone, such as `org`, says nothing.
        let ends: Vec<_> = source.match_indices('.').map(|it| it.0).collect();
        for &end in &ends[usize::from(ends.len() > 1)..] {
            let package = &source[..end];
            let cell = || sketch.titled(parent, &format!("package {package}"));
            parent = *packages.entry(package.into()).or_insert_with(cell);
        }
        let class = sketch.name(&source);
        let had = before.as_ref().map_or(amount.bytes, |it| it.get(name).map_or(0, |it| it.bytes));
        let (instances, bytes) = (amount.objects, amount.bytes);
        let gained_bytes = bytes as f64 - had as f64;
        sketch.add(Draft { parent, class, instances, bytes, gained_bytes, ..Draft::default() });
    }
    Picture { since_ms: earlier.map(|it| it.summary.time_ms), ..sketch.finish(Default::default()) }
}

pub fn of_holders(census: &Census, earlier: Option<&Census>) -> Picture {
    let (all, before) = (fields(census), earlier.map(fields));
    let mut builder = CensusBuilder { sketch: Sketch::new(), before: before.as_ref() };
    builder.draw(&main_holders(&all), all);

    let mut sketch = builder.sketch;
    let top = sketch.titled(WHOLE, "what no holder is charged with");
    let by = Ownership { top, owner: sketch.drafts[top].link, through: 0 };
    for (name, amount) in by_name(census, unattributed(census)) {
        let class = sketch.name(&source_name(name));
        let id = sketch.add(Draft { parent: top, class, ..Draft::default() });
        sketch.put(id, class, amount, 0.0, by);
    }
    Picture { since_ms: earlier.map(|it| it.summary.time_ms), ..sketch.finish(Default::default()) }
}

/// `amounts` are the instances and bytes of each class of the census.
fn by_name(census: &Census, amounts: impl IntoIterator<Item = (u64, u64)>) -> Amounts<'_> {
    let mut sums = Amounts::new();
    for (class, (objects, bytes)) in census.classes.iter().zip(amounts).filter(|it| it.1.1 > 0) {
        add(&mut sums, family(&class.name), Amount { objects, bytes });
    }
    sums
}

fn add<'a>(sums: &mut Amounts<'a>, class: &'a str, amount: Amount) {
    let sum = sums.entry(class).or_default();
    sum.objects += amount.objects;
    sum.bytes += amount.bytes;
}

fn key<'a>(place: Place<&'a str>, container: &'a str) -> Key<'a> {
    let class = place.class.map(family);
    (Place { class, ..place }, if class.is_none() { family(container) } else { "" })
}

fn fields(census: &Census) -> Fields<'_> {
    let name = |class: u32| family(&census.classes[class as usize].name);
    let mut fields = Fields::new();
    for holder in census.holders.iter().flatten() {
        let key = key(Place::of(census, &holder.source), name(holder.container));
        let sums = fields.entry(key).or_default();
        for held in &holder.held {
            add(sums, name(held.class), Amount { objects: held.instances, bytes: held.bytes });
        }
    }
    fields
}

/// The class in whose instances the field is.
fn owner<'a>((place, _): &Key<'a>) -> Option<&'a str> {
    place.class.filter(|_| place.kind != PlaceKind::Static)
}

fn bytes(held: &Amounts) -> u64 {
    held.values().map(|it| it.bytes).sum()
}

/// For each class that has one, the field that holds nearly all its instances, and whether that is
/// all. The nodes of a list hold each other, and belong to whoever leads into the list.
type MainHolders<'a> = BTreeMap<&'a str, (Key<'a>, bool)>;

fn main_holders<'a>(fields: &Fields<'a>) -> MainHolders<'a> {
    let mut holders = BTreeMap::<&str, Vec<(u64, Key)>>::new();
    for (key, held) in fields {
        for (&class, amount) in held.iter().filter(|it| Some(*it.0) != owner(key)) {
            holders.entry(class).or_default().push((amount.objects, *key));
        }
    }
    let main_holder = |(class, holders): (&'a str, Vec<(u64, Key<'a>)>)| {
        let all: u64 = holders.iter().map(|it| it.0).sum();
        let (most, key) = holders.into_iter().max()?;
        (100 * most >= NEARLY_ALL * all).then_some((class, (key, most == all)))
    };
    holders.into_iter().filter_map(main_holder).collect()
}

struct CensusBuilder<'a> {
    sketch: Sketch,
    before: Option<&'a Fields<'a>>,
}

type Field<'a> = (Key<'a>, Amounts<'a>);

impl<'a> CensusBuilder<'a> {
    fn draw(&mut self, main_holders: &MainHolders<'a>, fields: Fields<'a>) {
        let mut waiting = BTreeMap::<Option<&str>, Vec<Field>>::new();
        for field in fields.into_iter().filter(|it| bytes(&it.1) > 0) {
            waiting.entry(owner(&field.0)).or_default().push(field);
        }
        let mut order: Vec<_> = waiting.keys().copied().collect();
        order.sort_by_cached_key(|class| {
            let has_main_holder = class.is_some_and(|it| main_holders.contains_key(it));
            (has_main_holder, Reverse(waiting[class].iter().map(|it| bytes(&it.1)).sum::<u64>()))
        });
        // Each with its cell, and the cell at the top above it.
        let mut ready = Vec::new();
        let mut order = order.into_iter();
        loop {
            while let Some((field, id, top)) = ready.pop() {
                for (class, below) in self.classes(&field, id, top) {
                    let is_exact = match main_holders.get(class) {
                        Some(&(key, is_all)) if key == field.0 => is_all,
                        _ => continue,
                    };
                    for inner in waiting.remove(&Some(class)).unwrap_or_default() {
                        if !is_exact {
                            self.mark_guessed(below);
                        }
                        let id = self.open(below, &inner);
                        ready.push((inner, id, top));
                    }
                }
            }
            let Some(class) = order.next() else { return };
            for field in waiting.remove(&class).unwrap_or_default() {
                let id = self.open(WHOLE, &field);
                ready.push((field, id, id));
            }
        }
    }

    fn mark_guessed(&mut self, mut id: DraftId) {
        while id != WHOLE && !std::mem::replace(&mut self.sketch.drafts[id].guessed, true) {
            id = self.sketch.drafts[id].parent;
        }
    }

    fn open(&mut self, parent: DraftId, field: &Field) -> DraftId {
        let title = match field.0 {
            (place, "") => place.describe(),
            (place, class) => format!("{} ({})", place.describe(), source_name(class)),
        };
        self.sketch.titled(parent, &title)
    }

    /// Gives a cell to each class that the field holds.
    fn classes(&mut self, field: &Field<'a>, id: DraftId, top: DraftId) -> Vec<(&'a str, DraftId)> {
        let (key, held) = field;
        let had = self.before.map(|before| before.get(key));
        let [owner, through]: [Name; 2] = [top, id].map(|it| self.sketch.drafts[it].link);
        let by = Ownership { top, owner, through: if top == id { 0 } else { through } };
        let cell = |(&name, &amount): (&&'a str, &Amount)| {
            let had = had.map(|it| it.and_then(|it| it.get(name)).map_or(0, |it| it.bytes));
            let now = amount.bytes.max(1) as f64;
            let class = self.sketch.name(&source_name(name));
            let below = self.sketch.add(Draft { parent: id, class, ..Draft::default() });
            self.sketch.put(below, class, amount, had.map_or(0.0, |it| 1.0 - it as f64 / now), by);
            (name, below)
        };
        held.iter().filter(|it| it.1.bytes > 0).map(cell).collect()
    }
}
