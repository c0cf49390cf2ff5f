//! G1's regions, and its concurrent marking.

pub mod marker;
pub mod phase;
pub mod regions;
pub mod vacancies;
