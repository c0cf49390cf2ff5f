//! Finds functions, tables and variables in an x86-64 ELF shared object, exported or not.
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

mod elf;
mod error;
mod image;
mod index;
mod mapping;
mod pattern;
mod process;
mod symbol;

pub use error::Error;
pub use image::Image;
pub use symbol::Symbol;
