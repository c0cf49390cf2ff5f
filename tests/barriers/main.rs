//! The `barriers` probe on real JVMs, against loops with a known number of stores.

#[path = "../common/mod.rs"]
mod common;

mod command;
mod control;
mod counts;
mod refusals;
mod server;
mod stores;
