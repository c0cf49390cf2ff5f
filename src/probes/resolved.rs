//! What hooks need that can be worked out before the VM is up.

use super::actions::on_entry;
use super::rows::{COLLECTIONS, signature};
use crate::patch::{self, Hook};
use crate::symbols::Image;
use crate::table::{self, HookRow, Kind, Point, Selection};

/// The places that some rows name.
#[derive(Default)]
pub struct Resolved(Vec<(HookRow, Vec<Point>)>);

impl Resolved {
    /// For the rows that `probes` may use, which include those of `heap-request` for `heap`.
    pub fn new(image: &Image, rows: &Selection, probes: &[&str]) -> Self {
        let is_used =
            |name: &str| name == COLLECTIONS || probes.iter().any(|it| name.starts_with(it));
        let rows = rows.hooks().iter().filter(|row| is_used(&row.probe));
        Self(rows.filter_map(|row| Some((row.clone(), row.resolve(image).ok()?))).collect())
    }

    /// A hook that is dropped leaves its stub for the next on that slot. Each entry of a dispatch table
    /// needs another kind of stub, and a detour must be made from the code as it is later.
    pub fn generate_stubs(&self) {
        if self.0.iter().any(|(row, _)| row.kind() != Kind::Vtable) {
            crate::arch::prepare_decoder();
        }
        if self.0.iter().any(|(row, _)| row.kind() == Kind::Detour) {
            crate::arch::prepare_encoder();
        }
        for (row, points) in self.0.iter().filter(|(row, _)| row.kind() == Kind::Vtable) {
            for point in points {
                // SAFETY: the point is in the loaded `libjvm.so`, and the hook is never armed.
                drop(unsafe { Hook::new(point.site(), on_entry(|_| ()), signature(row)) });
            }
        }
        // Another agent may be starting too, and have had a page open.
        patch::forget_protections();
    }

    /// As [`HookRow::resolve`].
    pub fn points(&self, row: &HookRow, image: &Image) -> Result<Vec<Point>, table::Error> {
        let is_untouched = |point: &Point| {
            let function = point.symbol.address;
            patch::unhooked_value(point.address) == Some(function)
                || image.read(point.address, 8) == Some(&function.to_ne_bytes())
        };
        let known = self.0.iter().find(|(known, _)| known == row);
        let known = known.filter(|it| row.kind() != Kind::Vtable || it.1.iter().all(is_untouched));
        known.map_or_else(|| row.resolve(image), |(_, points)| Ok(points.clone()))
    }
}
