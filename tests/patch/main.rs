//! Hooks on small native libraries.

#[path = "../native/mod.rs"]
mod native;

mod convention;
mod debugger;
mod dispatch;
mod example;
mod imports;
mod lifetime;
#[cfg(target_arch = "x86_64")]
mod parking;
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
mod processor;
mod prologues;
mod slots;
mod subject;
mod threads;
