//! A census to its records.

use std::io;

use super::census::{Census, FieldKind, Source};
use super::names::{self, Definitions, Dictionary};
use super::snapshot::Snapshot;
use super::varint::{put, put_bytes};
use super::{frame, limits};

/// The code of a field's source is its kind's place here, plus 2.
pub const FIELD_KINDS: [FieldKind; 6] = [
    FieldKind::Instance,
    FieldKind::Static,
    FieldKind::Soft,
    FieldKind::Weak,
    FieldKind::Phantom,
    FieldKind::Final,
];

/// A census, ready to append.
pub struct Encoded {
    /// Records of the names that are new, then the snapshot.
    pub frames: Vec<u8>,
    /// The length of the names records.
    pub name_bytes: usize,
    /// The ids of all the names that it uses, sorted.
    pub used: Vec<u64>,
}

pub fn census(census: &Census, number: u64, dictionary: &mut Dictionary) -> io::Result<Encoded> {
    let (mut frames, mut definitions) = (Vec::new(), Definitions::default());
    let mut ids = Vec::new();
    for text in texts(census) {
        let (id, new) = dictionary.intern(text);
        if new {
            definitions.push(&mut frames, id, text.as_bytes())?;
        }
        ids.push(id);
    }
    definitions.flush(&mut frames)?;
    let name_bytes = frames.len();
    let mut used = ids.clone();
    used.sort_unstable();
    used.dedup();
    for id in &mut ids {
        *id = used.partition_point(|other| other < id) as u64;
    }

    let mut payload = Vec::new();
    put_bytes(&mut payload, &serde_json::to_vec(&head(census, number)?)?);
    let (loader_names, rest) = ids.split_at(census.loaders.len());
    let (class_names, field_names) = rest.split_at(census.classes.len());
    let mut encoder = Encoder { out: Vec::new(), rows: Vec::new(), field_names };
    names::put_runs(&mut encoder.out, &used);
    encoder.end_section(&mut payload);
    encoder.classes(census, loader_names, class_names)?;
    encoder.end_section(&mut payload);
    encoder.references(census)?;
    encoder.end_section(&mut payload);
    encoder.holders(census)?;
    encoder.end_section(&mut payload);
    frame::put(&mut frames, frame::SNAPSHOT, &payload)?;
    Ok(Encoded { frames, name_bytes, used })
}

/// Every name in the census. Those of fields come in the order in which they are encoded.
fn texts(census: &Census) -> impl Iterator<Item = &String> {
    let edges = census.references.iter().flatten().map(|edge| &edge.from);
    let holders = census.holders.iter().flatten().map(|holder| &holder.source);
    let fields = edges.chain(holders).flat_map(|source| match source {
        Source::Field { name, declared_in, .. } => [Some(name), declared_in.as_ref()],
        _ => [None, None],
    });
    let loaders = census.loaders.iter().map(|loader| &loader.name);
    loaders.chain(census.classes.iter().map(|class| &class.name)).chain(fields.flatten())
}

fn head(census: &Census, number: u64) -> io::Result<Snapshot> {
    let head = Snapshot { number, ..Snapshot::unnumbered(census) };
    if head.instances.max(head.bytes) > limits::TOTAL {
        return Err(invalid("has an impossible total"));
    }
    Ok(head)
}

fn invalid(what: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, format!("the census {what}"))
}

struct Encoder<'a> {
    out: Vec<u8>,
    /// The row in the record of each class of the census.
    rows: Vec<u32>,
    /// The names of the fields that are still to be encoded.
    field_names: &'a [u64],
}

impl Encoder<'_> {
    fn end_section(&mut self, payload: &mut Vec<u8>) {
        put_bytes(payload, &self.out);
        self.out.clear();
    }

    fn classes(&mut self, census: &Census, loader_names: &[u64], names: &[u64]) -> io::Result<()> {
        let classes = &census.classes;
        let mut order: Vec<usize> = (0..classes.len()).collect();
        order.sort_by_key(|&index| (classes[index].loader, names[index], index));
        self.rows = vec![0; classes.len()];
        for (row, &index) in order.iter().enumerate() {
            self.rows[index] = row as u32;
        }
        let mut rest = order.as_slice();
        for (number, (loader, &name)) in census.loaders.iter().zip(loader_names).enumerate() {
            let count = rest.partition_point(|&index| classes[index].loader as usize == number);
            for value in [loader.id, name, count as u64] {
                put(&mut self.out, value);
            }
            let mut previous = 0;
            for &index in &rest[..count] {
                put(&mut self.out, names[index] - previous);
                previous = names[index];
                self.amount(classes[index].instances, classes[index].bytes);
            }
            rest = &rest[count..];
        }
        if rest.is_empty() { Ok(()) } else { Err(invalid("names a loader that it lacks")) }
    }

    fn references(&mut self, census: &Census) -> io::Result<()> {
        for edge in census.references.iter().flatten() {
            self.source(&edge.from)?;
            self.class(edge.to)?;
            put(&mut self.out, edge.references);
            self.amount(edge.objects, edge.bytes);
        }
        Ok(())
    }

    fn holders(&mut self, census: &Census) -> io::Result<()> {
        for holder in census.holders.iter().flatten() {
            self.source(&holder.source)?;
            self.class(holder.container)?;
            put(&mut self.out, holder.held.len() as u64);
            for held in &holder.held {
                self.class(held.class)?;
                self.amount(held.instances, held.bytes);
            }
        }
        Ok(())
    }

    fn source(&mut self, source: &Source) -> io::Result<()> {
        match source {
            Source::Root => put(&mut self.out, 0),
            Source::Elements { class } => {
                put(&mut self.out, 1);
                self.class(*class)?;
            }
            Source::Field { class, declared_in, kind, .. } => {
                let code = FIELD_KINDS.iter().position(|known| known == kind);
                let code = code.ok_or_else(|| invalid("has a kind of field with no code"))?;
                put(&mut self.out, 2 + code as u64);
                self.class(*class)?;
                let (names, rest) = self.field_names.split_at(1 + declared_in.iter().len());
                self.field_names = rest;
                put(&mut self.out, names[0]);
                put(&mut self.out, names.get(1).map_or(0, |name| name + 1));
            }
        }
        Ok(())
    }

    fn class(&mut self, index: u32) -> io::Result<()> {
        let row = self.rows.get(index as usize);
        let row = row.ok_or_else(|| invalid("names a class that it lacks"))?;
        put(&mut self.out, u64::from(*row));
        Ok(())
    }

    /// Most classes have instances of one size, which is shorter to store than their total.
    fn amount(&mut self, instances: u64, bytes: u64) {
        put(&mut self.out, instances);
        match bytes.checked_rem(instances) {
            Some(0) => put(&mut self.out, (bytes / instances) << 1),
            _ => put(&mut self.out, bytes << 1 | 1),
        }
    }
}
