//! Gives a structure one holder, where the censuses disagree on it.
//!
//! An object that several fields reach is charged to whichever the walk came to first, and to none
//! if it was moved during the walk. The class counts are exact all the same. So when a field loses
//! much of a class that did not shrink, and others gain as much, they are taking turns.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::Holder;
use crate::analysis::names::{family, is_plumbing};
use crate::analysis::place::{Place, PlaceKind};
use crate::recording::{self, Census, Class, Error, Held, Recording, Snapshot, Source};

/// How many of the growing classes are looked at.
const CLASSES: usize = 64;

/// A field, or with `None` all that is charged to nobody.
type Keeper = Option<Place>;

#[derive(Clone, Copy, Default)]
struct Amount {
    instances: u64,
    bytes: u64,
}

/// The fields that take turns with one class.
struct Turns {
    class: String,
    /// The one that is given it all, and how a census names it.
    home: (Source, Holder),
    /// The others, each with what it has of its own.
    others: BTreeMap<Keeper, Amount>,
}

#[derive(Default)]
pub struct Handovers(Vec<Turns>);

impl Handovers {
    /// `growing` names the classes to look at, the most important first.
    pub fn find(
        recording: &Recording,
        snapshots: &[&Snapshot],
        growing: &[String],
    ) -> Result<Self, Error> {
        let growing = &growing[..growing.len().min(CLASSES)];
        if growing.is_empty() || snapshots.len() < 3 {
            return Ok(Self::default());
        }
        let index: HashMap<&str, usize> = growing.iter().map(String::as_str).zip(0..).collect();
        let mut series = vec![BTreeMap::<Keeper, Vec<Amount>>::new(); growing.len()];
        let mut spellings = HashMap::new();
        let blank = || vec![Amount::default(); snapshots.len()];
        for (at, snapshot) in snapshots.iter().enumerate() {
            let census = recording.census(snapshot)?;
            let which = |class: &Class| index.get(family(&class.name)).copied();
            let which: Vec<Option<usize>> = census.classes.iter().map(which).collect();
            let mut left = amounts(&census);
            for holder in census.holders.iter().flatten() {
                for held in &holder.held {
                    let Some(class) = which[held.class as usize] else { continue };
                    let place = place(&census, &holder.source);
                    // Roots are told apart by their containers, so take the one that has most.
                    let spelling = spellings.entry((class, place.clone())).or_insert((0, None));
                    if held.bytes >= spelling.0 {
                        let container = census.classes[holder.container as usize].name.clone();
                        *spelling = (held.bytes, Some((holder.source.clone(), container)));
                    }
                    series[class].entry(Some(place)).or_insert_with(blank)[at].add(held.into());
                    left[held.class as usize].take(held.into());
                }
            }
            for (class, left) in which.iter().zip(left) {
                let Some(class) = *class else { continue };
                series[class].entry(None).or_insert_with(blank)[at].add(left);
            }
        }
        let turns =
            growing.iter().zip(&series).enumerate().filter_map(|(index, (class, series))| {
                let (place, others) = turns(series)?;
                let (source, container) = spellings.remove(&(index, place.clone()))?.1?;
                Some(Turns {
                    class: class.clone(),
                    home: (source, Holder { place, container }),
                    others,
                })
            });
        Ok(Self(turns.collect()))
    }

    /// The other fields that were at times charged with what `place` is given.
    pub fn rivals(&self, place: &Place) -> BTreeSet<&Place> {
        let own = self.0.iter().filter(|turns| turns.home.1.place == *place);
        own.flat_map(|turns| turns.others.keys().flatten()).collect()
    }

    /// Charges each such structure to its one holder.
    pub fn settle(&self, census: &mut Census) {
        for turns in &self.0 {
            let is_it = |class: &Class| family(&class.name) == turns.class;
            let is_it: Vec<bool> = census.classes.iter().map(is_it).collect();
            let (mut own, mut left) = (turns.others.clone(), amounts(census));
            let mut holders = census.holders.take().unwrap_or_default();
            let mut moved = Vec::new();
            for holder in &mut holders {
                for held in holder.held.iter_mut().filter(|held| is_it[held.class as usize]) {
                    left[held.class as usize].take((&*held).into());
                    if let Some(own) = own.get_mut(&Some(place(census, &holder.source))) {
                        let kept = own.take((&*held).into());
                        moved.push(Amount::from(&*held).less(kept).of(held.class));
                        *held = kept.of(held.class);
                    }
                }
                holder.held.retain(|held| held.instances > 0 || held.bytes > 0);
            }
            if let Some(own) = own.get_mut(&None) {
                let unheld = (0..).zip(left).filter(|(class, _)| is_it[*class as usize]);
                moved.extend(unheld.map(|(class, left)| left.less(own.take(left)).of(class)));
            }
            moved.retain(|held| held.bytes > 0);
            let (mut source, Holder { place, container }) = (turns.home.0.clone(), &turns.home.1);
            if let (Source::Field { class, .. } | Source::Elements { class }, Some(name)) =
                (&mut source, &place.class)
            {
                *class = class_index(census, name);
            }
            let container = class_index(census, container);
            holders.push(recording::Holder { source, container, held: moved });
            census.holders = Some(holders);
        }
    }
}

/// The keeper that should have a class, and the others that have it at times.
fn turns(series: &BTreeMap<Keeper, Vec<Amount>>) -> Option<(Place, BTreeMap<Keeper, Amount>)> {
    let n = series.values().next()?.len();
    let total: Vec<f64> =
        (0..n).map(|at| series.values().map(|of| of[at].bytes as f64).sum()).collect();
    let growth = total[n - 1] - total.iter().copied().fold(f64::INFINITY, f64::min);
    let step = |of: &[Amount], at: usize| of[at].bytes as f64 - of[at - 1].bytes as f64;
    let usual = |of: &[Amount]| {
        let mut steps: Vec<f64> = (1..n).map(|at| step(of, at)).collect();
        steps.sort_by(f64::total_cmp);
        steps[(n - 2) / 2].max(0.0)
    };
    let mut group = BTreeSet::new();
    for at in 1..n {
        let losses = series.iter().map(|(keeper, of)| (keeper, -step(of, at)));
        let (loser, loss) = losses.max_by(|a, b| a.1.total_cmp(&b.1))?;
        if loss <= 0.0 || loss < growth / 10.0 || total[at] < total[at - 1] - loss / 4.0 {
            continue;
        }
        // A field that has only gained what it always does has taken nothing over.
        // What is charged to nobody piles up between young GCs, and then is found again.
        let gained = |(keeper, of): &(&Keeper, &Vec<Amount>)| match (keeper, step(of, at)) {
            (None, gain) if gain >= loss * 0.75 => true,
            (_, gain) => gain >= loss / 4.0 && gain >= 1.5 * usual(of),
        };
        let gainers: Vec<_> = series.iter().filter(gained).map(|it| it.0).collect();
        if !gainers.is_empty() {
            group.extend(gainers.into_iter().chain([loser]));
        }
    }
    let floor = |keeper: &Keeper| series[keeper].iter().copied().min_by_key(|it| it.bytes);
    let rank = |keeper: &&Keeper| {
        let (place, own) = ((*keeper).as_ref(), floor(keeper).unwrap_or_default().bytes);
        let is_field = place.is_some_and(|place| place.class.is_some());
        let is_strong = place.is_some_and(|place| !place.kind.is_collectable());
        let is_own = place.and_then(|it| it.class.as_deref()).is_some_and(|it| !is_plumbing(it));
        let held: u64 = series[*keeper].iter().map(|amount| amount.bytes - own).sum();
        let is_static = place.is_some_and(|place| place.kind == PlaceKind::Static);
        (is_strong, is_field, is_own, is_own && is_static, held)
    };
    let home = group.iter().copied().max_by_key(rank)?;
    let others = group.iter().filter(|&&keeper| keeper != home);
    let others = others.map(|&keeper| (keeper.clone(), floor(keeper).unwrap_or_default()));
    Some((home.clone()?, others.collect()))
}

fn place(census: &Census, source: &Source) -> Place {
    let place = Place::of(census, source);
    Place { class: place.class.map(family), ..place }.owned()
}

fn amounts(census: &Census) -> Vec<Amount> {
    census.classes.iter().map(|it| Amount { instances: it.instances, bytes: it.bytes }).collect()
}

/// A census lacks a class that has no instances and holds nothing.
fn class_index(census: &mut Census, name: &str) -> u32 {
    let found = census.classes.iter().position(|class| family(&class.name) == family(name));
    found.unwrap_or_else(|| {
        if census.loaders.is_empty() {
            census.loaders.push(Default::default());
        }
        census.classes.push(Class { name: name.into(), ..Class::default() });
        census.classes.len() - 1
    }) as u32
}

impl Amount {
    fn add(&mut self, other: Self) {
        *self =
            Self { instances: self.instances + other.instances, bytes: self.bytes + other.bytes }
    }

    fn less(self, other: Self) -> Self {
        Self {
            instances: self.instances.saturating_sub(other.instances),
            bytes: self.bytes.saturating_sub(other.bytes),
        }
    }

    /// Takes away as much of `wanted` as there is, and gives that.
    fn take(&mut self, wanted: Self) -> Self {
        let taken = wanted.less(wanted.less(*self));
        *self = self.less(taken);
        taken
    }

    fn of(self, class: u32) -> Held {
        Held { class, instances: self.instances, bytes: self.bytes }
    }
}

impl From<&Held> for Amount {
    fn from(held: &Held) -> Self {
        Self { instances: held.instances, bytes: held.bytes }
    }
}
