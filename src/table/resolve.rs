//! From a row to the places in a library that it names.

use super::error::Error;
use super::row::{HookRow, Kind};
use crate::patch::{self, Site};
use crate::symbols::{self, Image, Symbol};

/// One slot or entry that a row names.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Point {
    /// The row's name, followed by the class or entry number if the row names several places.
    pub name: String,
    /// The function, or for [`Kind::Dispatch`] the table.
    pub symbol: Symbol,
    /// The address of the slot or entry.
    pub address: usize,
    kind: Kind,
}

impl Point {
    /// The place, for [`patch::Hook::new`].
    pub fn site(&self) -> Site {
        match self.kind {
            Kind::Vtable => Site::slot(self.address),
            Kind::Dispatch => Site::dispatch(self.address),
            Kind::Detour => Site::entry(&self.symbol),
        }
    }
}

impl HookRow {
    /// Finds every place that the row names in a loaded library.
    pub fn resolve(&self, image: &Image) -> Result<Vec<Point>, Error> {
        let kind = self.kind();
        let point = |name, symbol, address| Point { name, symbol, address, kind };
        if kind == Kind::Detour {
            let function = image.find(&self.function)?;
            return Ok(vec![point(self.name.clone(), function.clone(), function.address)]);
        }
        let name_for = |class: &str| match self.vtable.len() {
            1 => self.name.clone(),
            _ => format!("{}.{class}", self.name),
        };
        let mut points = Vec::new();
        if kind == Kind::Dispatch {
            for class in &self.vtable {
                let (name, table) = (name_for(class), image.find(class)?);
                points.extend((0..table.size / 8).map(|index| {
                    point(format!("{name}.{index}"), table.clone(), table.address + index * 8)
                }));
            }
            return Ok(points);
        }
        let slots_of =
            |class: &String| Ok(patch::unhooked_slots(image, &find_vtable(image, class)?));
        let vtables: Vec<_> = self.vtable.iter().map(slots_of).collect::<Result<_, Error>>()?;
        let held: Vec<_> = vtables.iter().flatten().map(|&(_, function)| function).collect();
        let mut index = None;
        let mut candidates = (String::new(), Vec::new());
        for (class, slots) in self.vtable.iter().zip(&vtables) {
            let function = self.function.replace("{vtable}", class);
            if function != candidates.0 {
                candidates = (function.clone(), image.matching_among(&function, Some(&held)));
            }
            match slots_holding(slots, &candidates.1, index)[..] {
                [(found, symbol)] => {
                    index = Some(found);
                    points.push(point(name_for(class), symbol.clone(), slots[found].0));
                }
                ref found => {
                    if image.matching(&function).is_empty() {
                        image.find(&function)?;
                    }
                    return Err(Error::Slot { vtable: class.into(), function, found: found.len() });
                }
            }
        }
        Ok(points)
    }
}

/// The indexes of the slots that hold one of `candidates`, each with its function.
///
/// A linker may fold identical functions into one, which then fills several slots. `earlier`, where
/// the row's previous class had the function, settles that.
fn slots_holding<'a>(
    slots: &[(usize, usize)],
    candidates: &'a [Symbol],
    earlier: Option<usize>,
) -> Vec<(usize, &'a Symbol)> {
    let holding = |(index, &(_, held)): (usize, &(usize, usize))| {
        Some((index, candidates.iter().find(|symbol| symbol.address == held)?))
    };
    let mut found: Vec<_> = slots.iter().enumerate().filter_map(holding).collect();
    if let Some(earlier) = earlier.filter(|_| found.len() > 1) {
        found.retain(|&(index, _)| index == earlier);
    }
    found
}

fn find_vtable(image: &Image, class: &str) -> Result<Symbol, symbols::Error> {
    match class.starts_with("_ZTV") || class.starts_with("vtable for ") {
        true => image.find(class),
        false => image.find(&format!("vtable for {class}")),
    }
}
