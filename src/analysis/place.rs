//! A [`Source`] by name, so that it can be printed, and matched between censuses.

use serde::Serialize;

use super::names::source_name;
use crate::recording::{Census, FieldKind, Source};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum PlaceKind {
    Static,
    Instance,
    Elements,
    Root,
    Final,
    Soft,
    Weak,
    Phantom,
}

impl PlaceKind {
    pub fn label(self) -> &'static str {
        match self {
            Self::Static => "static field",
            Self::Instance => "field",
            Self::Elements => "elements of",
            Self::Root => "GC root",
            Self::Final => "finalizer reference",
            Self::Soft => "soft reference",
            Self::Weak => "weak reference",
            Self::Phantom => "phantom reference",
        }
    }

    /// Whether the collector frees what is kept only here, when it needs the room.
    pub fn is_collectable(self) -> bool {
        matches!(self, Self::Soft | Self::Weak | Self::Phantom)
    }
}

/// Where references are kept. `T` is the type of its text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Place<T = String> {
    pub kind: PlaceKind,
    pub class: Option<T>,
    pub field: Option<T>,
    pub declared_in: Option<T>,
}

impl<'a> Place<&'a str> {
    pub fn of(census: &'a Census, source: &'a Source) -> Self {
        let class = owner(source).map(|class| census.classes[class as usize].name.as_str());
        let bare = |kind| Self { kind, class, field: None, declared_in: None };
        match source {
            Source::Root => bare(PlaceKind::Root),
            Source::Elements { .. } => bare(PlaceKind::Elements),
            Source::Field { name, declared_in, kind, .. } => Self {
                field: Some(name),
                declared_in: declared_in.as_deref(),
                ..bare(match kind {
                    FieldKind::Instance => PlaceKind::Instance,
                    FieldKind::Static => PlaceKind::Static,
                    FieldKind::Soft => PlaceKind::Soft,
                    FieldKind::Weak => PlaceKind::Weak,
                    FieldKind::Phantom => PlaceKind::Phantom,
                    FieldKind::Final => PlaceKind::Final,
                })
            },
        }
    }
}

impl<T: AsRef<str>> Place<T> {
    /// `static field a.Registry.sessions`.
    pub fn describe(&self) -> String {
        match self.full_name() {
            Some(name) => format!("{} {name}", self.kind.label()),
            None => self.kind.label().into(),
        }
    }

    /// `a.Registry.sessions`, or nothing for a root.
    pub fn full_name(&self) -> Option<String> {
        let class = source_name(self.class.as_ref()?.as_ref()).into_owned();
        Some(match &self.field {
            Some(field) => format!("{class}.{}", field.as_ref()),
            None => class,
        })
    }
}

/// The index of the class that the source is part of.
pub fn owner(source: &Source) -> Option<u32> {
    match source {
        Source::Field { class, .. } | Source::Elements { class } => Some(*class),
        Source::Root => None,
    }
}
