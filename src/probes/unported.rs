//! The probes that read and write x86-64 code, as another processor has them: refused by name.

use super::{Error, Kind, Probe};

fn refuse(name: &str) -> Result<Box<dyn Probe>, Error> {
    let ours = crate::arch::NAME;
    Err(Error::Refused(format!("{name} works only on x86-64, and this JVM is for {ours}")))
}

pub mod barriers {
    use super::{Kind, refuse};

    pub const KIND: Kind = Kind { name: "barriers", early: true, create: |_| refuse("barriers") };
}

pub mod inline_caches {
    use super::{Kind, refuse};

    pub const KIND: Kind =
        Kind { name: "inline-caches", early: true, create: |_| refuse("inline-caches") };
}
