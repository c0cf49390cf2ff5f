//! What the `probe` of a hook row implies.

use crate::patch::Signature;
use crate::table::HookRow;

/// The `probe` of the rows that mark the starts and ends of collections.
pub const COLLECTIONS: &str = "collections";
/// The probe of the rows that name no other.
pub const USER: &str = "user";

/// How many words of stack a timed call is given a copy of. A user cannot be expected to know a
/// function's signature, and too many only cost stack.
pub const USER_STACK_ARGUMENTS: usize = 64;

pub fn signature(row: &HookRow) -> Signature {
    let unknown = if row.probe == USER { USER_STACK_ARGUMENTS } else { 0 };
    let mut signature = Signature::with_stack_arguments(row.stack_arguments.max(unknown));
    // No caller keeps a wider register across a built-in row's function: each is called through
    // a slot or from another file, or itself calls out. A user may name anything.
    signature.sse_only = row.probe != USER;
    signature
}
