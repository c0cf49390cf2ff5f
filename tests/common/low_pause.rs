//! The ways to run ZGC and Shenandoah.

use std::fmt;

use super::{Java, Jdk, exactly, with_newest};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    SingleZ,
    GenerationalZ,
    Shenandoah,
    GenerationalShenandoah,
}

/// A collector on a JDK.
#[derive(Clone)]
pub struct LowPause {
    pub jdk: Jdk,
    pub mode: Mode,
    pub has_compact_headers: bool,
}

impl LowPause {
    /// Every mode of every JDK, and on JDK 25 each with compact headers too, which 27 has anyway.
    pub fn all() -> Vec<Self> {
        let plain = Vec::from_iter(with_newest().iter().flat_map(Self::of));
        let compact = plain.iter().filter(|it| it.jdk.release == 25);
        let compact = compact.map(|it| Self { has_compact_headers: true, ..it.clone() });
        Vec::from_iter(compact).into_iter().chain(plain).collect()
    }

    /// Each mode once, for a costly test. With `HOOKSPOT_JDKS` set it is [`all`](Self::all).
    pub fn sample() -> Vec<Self> {
        if std::env::var_os("HOOKSPOT_JDKS").is_some() {
            return Self::all();
        }
        let usual = [
            (17, Mode::SingleZ),
            (21, Mode::Shenandoah),
            (25, Mode::GenerationalZ),
            (25, Mode::GenerationalShenandoah),
        ];
        usual.into_iter().filter_map(|(release, mode)| Self::on(release, mode)).collect()
    }

    pub fn on(release: u32, mode: Mode) -> Option<Self> {
        Some(Self { jdk: exactly(release)?, mode, has_compact_headers: false })
    }

    fn of(jdk: &Jdk) -> Vec<Self> {
        let modes = [
            (Mode::SingleZ, 17..=23),
            (Mode::GenerationalZ, 21..=27),
            (Mode::Shenandoah, 17..=27),
            (Mode::GenerationalShenandoah, 24..=27),
        ];
        let modes = modes.into_iter().filter(|it| it.1.contains(&jdk.release));
        modes.map(|(mode, _)| Self { jdk: jdk.clone(), mode, has_compact_headers: false }).collect()
    }

    pub fn is_z(&self) -> bool {
        matches!(self.mode, Mode::SingleZ | Mode::GenerationalZ)
    }

    pub fn flags(&self) -> Vec<&'static str> {
        let collector = if self.is_z() { "-XX:+UseZGC" } else { "-XX:+UseShenandoahGC" };
        let mode = match (self.mode, self.jdk.release) {
            (Mode::SingleZ, 23) => Some("-XX:-ZGenerational"),
            (Mode::GenerationalZ, 21 | 22) => Some("-XX:+ZGenerational"),
            (Mode::GenerationalShenandoah, _) => Some("-XX:ShenandoahGCMode=generational"),
            _ => None,
        };
        let compact = self.has_compact_headers.then_some("-XX:+UseCompactObjectHeaders");
        let always = ["-XX:+UnlockExperimentalVMOptions", "-XX:-UseG1GC", collector];
        always.into_iter().chain(mode).chain(compact).collect()
    }

    /// A program in `tests/java` with a heap of that size, and a log in `gc.log`.
    pub fn java(&self, program: &str, megabytes: u32) -> Java {
        let heap = ["-Xms", "-Xmx"].map(|flag| format!("{flag}{megabytes}m"));
        self.jdk.java(program).flags(self.flags()).flags(heap).flag("-Xlog:gc:gc.log")
    }
}

impl fmt::Display for LowPause {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let headers = if self.has_compact_headers { " with compact headers" } else { "" };
        write!(f, "{:?} on JDK {}{headers}", self.mode, self.jdk.release)
    }
}
