//! Which strings count as names and which numbers as ids, and so may go into a graph.

/// The longest name of a thread or a loader.
pub const MAX_TITLE_CHARS: usize = 256;
/// A longer string in a field is not taken for a name.
pub const MAX_NAME_CHARS: usize = 100;
/// The names in a class with more instances are data.
pub const MAX_NAMED_INSTANCES: u32 = 100_000;

/// Whether `--names` reads a field that is called so.
pub fn holds_a_name(field: &[u8]) -> bool {
    field.last_chunk::<4>().is_some_and(|ending| ending.eq_ignore_ascii_case(b"name"))
}

/// Of an object's `int` fields, each with its name, the one that `--names` reads. That is `id`, or else
/// the only one that is called like `tableId`.
pub fn id_field<'a, T>(fields: impl IntoIterator<Item = (&'a [u8], T)>) -> Option<(&'a [u8], T)> {
    let is_id = |name: &[u8]| name == b"id" || name.ends_with(b"Id");
    let mut ids = Vec::from_iter(fields.into_iter().filter(|it| is_id(it.0)));
    if ids.len() > 1 {
        ids.retain(|it| it.0 == b"id");
    }
    ids.pop().filter(|_| ids.is_empty())
}
