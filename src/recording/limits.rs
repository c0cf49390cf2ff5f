//! What a recording may hold. The reader refuses more, so that no file can exhaust its memory.

/// Bytes in one record.
pub const RECORD_BYTES: usize = 32 << 20;
/// Snapshots in one file.
pub const SNAPSHOTS: usize = 100_000;
/// Memory for the names and summaries of one file, and for one decoded census.
pub const MEMORY_BYTES: usize = 256 << 20;
/// Damaged bytes that are searched for a whole record before the rest of the file is given up.
pub const DAMAGE_BYTES: u64 = 256 << 20;
/// Any sum of counts or sizes within a census. It leaves room to add and subtract censuses.
pub const TOTAL: u64 = 1 << 54;
/// Bytes in the origin, and in the head of a snapshot.
pub const JSON_BYTES: usize = 1 << 20;
