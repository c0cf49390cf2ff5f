//! Hooks vtable slots, dispatch tables and function entries of a running process.
//!
//! A [`Hook`] joins a [`Site`] to an [`Action`]. Making one changes nothing; arming it does. A
//! [`PatchSet`] applies several hooks together or not at all. Any number of hooks may share a site,
//! and may come and go in any order while other threads call it.
//!
//! [`Imports`] are the sites of another kind: the slots through which all loaded libraries call a function
//! such as `malloc`.
//!
//! ```no_run
//! use hookspot::patch::{Action, Hook, Signature, Site};
//! use hookspot::symbols::Image;
//!
//! let library = Image::loaded("libshapes.so")?;
//! let site = Site::entry(&library.find("Canvas::draw")?);
//! // SAFETY: the site is a function of a loaded library, and counting needs no signature.
//! let hook = unsafe { Hook::new(site, Action::Count, Signature::default()) }?;
//! hook.arm()?;
//! println!("{} calls", hook.hits());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod action;
mod call;
mod chain;
mod code;
mod counter;
mod detour;
mod error;
mod hook;
mod imports;
mod link;
mod memory;
#[cfg(any(target_arch = "aarch64", test))]
mod page;
mod protection;
mod set;
mod site;
mod slot;
mod unhooked;

pub use action::{Action, Next, Signature, Visitor};
pub use call::{Call, Handler};
pub use error::Error;
pub use hook::Hook;
pub use imports::{Import, Imports};
pub(crate) use memory::{can_read_directly, read_bytes, read_directly, read_memory};
pub(crate) use protection::forget_protections;
pub use set::PatchSet;
pub use site::Site;
pub(crate) use unhooked::unhooked_slots;
pub use unhooked::{find_slots, unhooked_value};
