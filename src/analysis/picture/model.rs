//! The picture, as the page reads it.

use serde::{Serialize, Serializer};

/// An index into [`Picture::names`]. 0 is the empty name.
pub type Name = u32;

#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Picture {
    pub names: Vec<String>,
    /// The first is the whole heap, and a parent comes before its children.
    pub cells: Vec<Cell>,
    /// The largest first. Classes of one name are one class here.
    pub classes: Vec<Class>,
    /// The allocation sites of each owner, by its rank.
    pub sites: Vec<Vec<AllocationSite>>,
    /// Whether allocations were sampled.
    pub is_sampled: bool,
    /// When the earlier heap was seen, to which [`Cell::new_percent`] compares this one.
    pub since_ms: Option<u64>,
}

/// Objects that are held in the same way, with all that they retain.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Cell {
    pub parent: u32,
    /// The owner, field or root that holds them.
    #[serde(skip_serializing_if = "is_default")]
    pub link: Name,
    #[serde(skip_serializing_if = "is_default")]
    pub class: Name,
    #[serde(skip_serializing_if = "is_default")]
    pub instances: u64,
    /// With its children.
    pub bytes: u64,
    /// About how much of it has been gained since the earlier heap.
    #[serde(rename = "new", skip_serializing_if = "is_default")]
    pub new_percent: u8,
    /// Whether `bytes` rests on a guess at which instance holds what.
    #[serde(skip_serializing_if = "is_default")]
    pub guessed: bool,
    /// Set for an owner or a suspect, to its place in their list.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rank: Option<usize>,
}

#[derive(Debug)]
#[non_exhaustive]
pub struct Class {
    pub name: Name,
    pub instances: u64,
    pub bytes: u64,
    /// Those that have the most of it.
    pub owners: Vec<ClassOwner>,
    pub sites: Vec<AllocationSite>,
}

/// The instances of one class that one owner has.
#[derive(Debug)]
#[non_exhaustive]
pub struct ClassOwner {
    pub owner: Name,
    /// The field inside the owner through which it has the most of them.
    pub through: Name,
    /// The cell with the most of them, or the nearest around it.
    pub cell: u32,
    pub instances: u64,
    pub bytes: u64,
}

// There are tens of thousands of these, so they are arrays.
impl Serialize for Class {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.name, self.instances, self.bytes, &self.owners, &self.sites).serialize(serializer)
    }
}

impl Serialize for ClassOwner {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { owner, through, cell, instances, bytes } = *self;
        (owner, through, cell, instances, bytes).serialize(serializer)
    }
}

/// An [`Allocation`](crate::analysis::growth::Allocation), with its frames by name.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct AllocationSite {
    pub site: Name,
    pub estimated_bytes: u64,
    pub samples: u64,
    pub stack: Vec<Name>,
}

impl Picture {
    /// Keeps the classes whose names are `wanted`, and then only the names that are still in use.
    pub fn choose_classes(&mut self, wanted: impl Fn(&str) -> bool) {
        let mut old = std::mem::replace(&mut self.names, vec![String::new()]);
        self.classes.retain(|class| wanted(&old[class.name as usize]));
        let mut places = vec![0; old.len()];
        let mut keep = |name: &mut Name| {
            let at = *name as usize;
            if at > 0 && places[at] == 0 {
                places[at] = self.names.len() as Name;
                self.names.push(std::mem::take(&mut old[at]));
            }
            *name = places[at];
        };
        self.cells.iter_mut().flat_map(|it| [&mut it.link, &mut it.class]).for_each(&mut keep);
        let mut sites: Vec<_> = self.sites.iter_mut().flatten().collect();
        for Class { name, owners, sites: own, .. } in &mut self.classes {
            keep(name);
            owners.iter_mut().flat_map(|it| [&mut it.owner, &mut it.through]).for_each(&mut keep);
            sites.extend(own);
        }
        sites.into_iter().flat_map(|it| it.stack.iter_mut().chain([&mut it.site])).for_each(keep);
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
