//! Which strings count as names, and so may go into a graph.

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
