//! Hooks on small native libraries.

#[path = "../native/mod.rs"]
mod native;

mod convention;
mod debugger;
mod dispatch;
mod example;
mod lifetime;
mod prologues;
mod slots;
mod subject;
mod threads;
