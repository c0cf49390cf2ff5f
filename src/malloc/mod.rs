//! A walk of this process's `malloc` heap that takes no lock and cannot crash.
//!
//! [`Heap::find`] locates glibc's arenas and mapped chunks by their shapes, and [`Heap::walk`] follows the
//! chunks' headers. The kernel makes each read, so memory that is unmapped meanwhile only ends a
//! read early. The program runs on: a chunk that it allocates or frees during the walk may be seen in
//! either state, and where a header is caught changing, the walk looks for the next sound one.

mod arenas;
mod cached;
mod chunk;
mod heap;
mod mapped;
mod maps;
mod pagemap;
mod refusal;
mod walk;
mod window;

pub use chunk::{Chunk, Kind, Segment, State};
pub use heap::Heap;
pub use maps::Mapping;
pub use pagemap::Pagemap;
pub use refusal::Refusal;
pub use window::Window;
