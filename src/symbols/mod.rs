//! Finds functions, tables and variables in an ELF shared object, exported or not.
//!
//! ```
//! use hookspot::symbols::Image;
//!
//! let libc = Image::loaded("libc.so.6")?;
//! let getpid = libc.find("getpid")?;
//! assert!(getpid.is_function() && libc.range().contains(&getpid.address));
//! # Ok::<(), hookspot::symbols::Error>(())
//! ```
//!
//! # Names
//!
//! A name is mangled, plain C, or readable as `nm -C` prints it. Spacing is ignored, and so is a
//! missing return type or trailing `const`.
//!
//! | Name | Matches |
//! |---|---|
//! | `Shape::area` | Every overload |
//! | `Shape::scale(double*)` | One overload; in a parameter list `*` is a pointer |
//! | `*::area`, `Shape::a*`, `vtable for Box<*>` | Elsewhere `*` is any text |
//! | `Shape::area [clone .part.0]`, `Shape::area [clone .isra*]` | A clone, which no other name matches |
//!
//! The `.cold` part of a function never matches. Aliases at one address are one symbol.
//! Thread-local variables and indirect functions have no fixed address, and are not found. Where a
//! template argument is a function or a lambda, [`Symbol::name`] differs from `nm`: write it as
//! `name` does, or as `*`.
//!
//! # Stripped libraries
//!
//! Their symbols are looked for by build ID under `/usr/lib/debug`, by debug link, and in
//! MiniDebugInfo; or in the file or directory given to [`Image::loaded_with`]. A file is used only
//! if its build ID, the debug link's checksum, or its code shows that it is from the same build.

mod elf;
mod error;
mod image;
mod index;
mod library;
mod mapping;
mod pattern;
mod process;
mod separate;
mod symbol;

pub use error::Error;
pub use image::Image;
pub(crate) use library::{Generation, Library, Relocation, with_libraries};
#[cfg(any(target_arch = "aarch64", test))]
pub(crate) use process::MapsLine;
pub use symbol::Symbol;
pub(crate) use symbol::short_name;
