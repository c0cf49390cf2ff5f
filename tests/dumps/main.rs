//! Heap dumps to graphs, and graphs to heap dumps.

#[path = "../common/mod.rs"]
mod common;
mod estate;
mod forms;
mod live;
mod reading;
mod synthetic;
mod visualvm;
