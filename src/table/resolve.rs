//! From a row to the places in a library that it names.

use super::{Error, HookRow, Kind};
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
        let mut points = Vec::new();
        let mut offset = None;
        let mut candidates = (String::new(), Vec::new());
        for class in &self.vtable {
            let name = match self.vtable.len() {
                1 => self.name.clone(),
                _ => format!("{}.{class}", self.name),
            };
            if kind == Kind::Dispatch {
                let table = image.find(class)?;
                points.extend((0..table.size / 8).map(|index| {
                    point(format!("{name}.{index}"), table.clone(), table.address + index * 8)
                }));
                continue;
            }
            let function = self.function.replace("{vtable}", class);
            if function != candidates.0 {
                candidates = (function.clone(), image.matching(&function));
            }
            let (symbol, address) = find_slot(image, class, &function, &candidates.1, &mut offset)?;
            points.push(point(name, symbol, address));
        }
        Ok(points)
    }
}

/// The one slot of the vtable of `class` that holds one of `candidates`.
///
/// A linker may fold identical functions into one, which then fills several slots. `offset`, where
/// the row's previous class had the function, settles that.
fn find_slot(
    image: &Image,
    class: &str,
    function: &str,
    candidates: &[Symbol],
    offset: &mut Option<usize>,
) -> Result<(Symbol, usize), Error> {
    let vtable = find_vtable(image, class)?;
    if candidates.is_empty() {
        image.find(function)?;
    }
    let slots_of = |symbol: &Symbol| {
        let slots = patch::find_slots(image, &vtable, symbol.address);
        slots.into_iter().map(|slot| (symbol.clone(), slot)).collect::<Vec<_>>()
    };
    let mut slots: Vec<_> = candidates.iter().flat_map(slots_of).collect();
    if let Some(offset) = offset.filter(|_| slots.len() > 1) {
        slots.retain(|&(_, slot)| slot - vtable.address == offset);
    }
    *offset = slots.first().map(|&(_, slot)| slot - vtable.address);
    <[_; 1]>::try_from(slots).map(|[slot]| slot).map_err(|slots| Error::Slot {
        vtable: class.into(),
        function: function.into(),
        found: slots.len(),
    })
}

fn find_vtable(image: &Image, class: &str) -> Result<Symbol, symbols::Error> {
    match class.starts_with("_ZTV") || class.starts_with("vtable for ") {
        true => image.find(class),
        false => image.find(&format!("vtable for {class}")),
    }
}
