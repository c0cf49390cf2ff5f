//! The collectors' spaces and marks.

pub mod bitmap;
pub mod cards;
pub mod cms;
pub mod collected_heap;
pub mod g1;
pub mod marks;
pub mod shenandoah;
pub mod spaces;
pub mod tables;
pub mod z_pages;
