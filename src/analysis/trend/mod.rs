//! The one rule that judges whether a series of sizes leaks.
//!
//! The method is Bayesian model comparison (Kass and Raftery, "Bayes factors", 1995):
//!
//! 1. A long series is cut into 16 stretches, of which only the lowest sizes count. What is
//!    freed again is no leak.
//! 2. Each curve in the library of `shapes` is fitted to it by least squares. Some of them go on rising,
//!    some have come to rest, and of some it is too early to say.
//! 3. The evidence for a curve is the share of the variance that it leaves, to the power of minus half the
//!    degrees of freedom, and a twentieth for each parameter that it spends.
//! 4. The series leaks if the curves that go on rising have 80% of the posterior probability. It is
//!    cleared if those at rest have most of it, and is undecided otherwise.
//! 5. For a series that is cleared, Student's t gives the steepest line that its noise could hide.
//!
//! Where sizes rise and fall too much for that, `ages` looks at which objects have survived.
//! `tests/trend.rs` measures how often all this is wrong.

mod ages;
mod fit;
mod judgement;
mod rule;
mod shapes;

pub use ages::Ages;
pub use judgement::*;
pub use rule::Rule;
