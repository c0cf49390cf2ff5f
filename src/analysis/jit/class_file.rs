//! The methods that a class file declares.

use crate::recording::MethodName;

const MAGIC: &[u8] = b"\xca\xfe\xba\xbe";
const ACC_ABSTRACT: usize = 0x400;

#[derive(Clone, Copy)]
enum Constant<'a> {
    Text(&'a [u8]),
    Class(usize),
    Other,
}

/// The methods that could run, which are all but the abstract ones. None if this is no class file.
pub fn methods(class_file: &[u8]) -> Option<Vec<MethodName>> {
    let mut input = Input(class_file.strip_prefix(MAGIC)?);
    input.take(4)?;
    let pool = input.pool()?;
    let text = |index: usize| match pool.get(index)? {
        Constant::Text(text) => Some(*text),
        _ => None,
    };
    input.take(2)?;
    let Constant::Class(class) = *pool.get(input.number(2)?)? else { return None };
    input.take(2)?;
    let interfaces = input.number(2)?;
    input.take(2 * interfaces)?;
    for _field in 0..input.number(2)? {
        input.member()?;
    }
    let (mut methods, mut bytes) = (Vec::new(), 0);
    for _ in 0..input.number(2)? {
        let [flags, name, signature] = input.member()?;
        if flags & ACC_ABSTRACT == 0 {
            let name = [text(class)?, b".", text(name)?, b":", text(signature)?].concat();
            bytes += name.len();
            methods.push(MethodName::from_java(&name));
        }
        if bytes > MAX_NAME_BYTES {
            return None;
        }
    }
    Some(methods)
}

/// Methods share their constants, so a small file can spell out gigabytes of names.
const MAX_NAME_BYTES: usize = 64 << 20;

struct Input<'a>(&'a [u8]);

impl<'a> Input<'a> {
    fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    fn number(&mut self, length: usize) -> Option<usize> {
        Some(self.take(length)?.iter().fold(0, |number, &byte| number << 8 | usize::from(byte)))
    }

    /// Section 4.4 of the JVM specification.
    fn pool(&mut self) -> Option<Vec<Constant<'a>>> {
        let (count, mut pool) = (self.number(2)?, vec![Constant::Other]);
        while pool.len() < count {
            match self.number(1)? {
                1 => {
                    let length = self.number(2)?;
                    pool.push(Constant::Text(self.take(length)?));
                }
                7 => pool.push(Constant::Class(self.number(2)?)),
                tag => {
                    let (length, entries) = match tag {
                        8 | 16 | 19 | 20 => (2, 1),
                        15 => (3, 1),
                        3 | 4 | 9..=12 | 17 | 18 => (4, 1),
                        5 | 6 => (8, 2),
                        _ => return None,
                    };
                    self.take(length)?;
                    pool.resize(pool.len() + entries, Constant::Other);
                }
            }
        }
        Some(pool)
    }

    /// The flags, name and descriptor of a field or method.
    fn member(&mut self) -> Option<[usize; 3]> {
        let member = [self.number(2)?, self.number(2)?, self.number(2)?];
        for _attribute in 0..self.number(2)? {
            self.take(2)?;
            let length = self.number(4)?;
            self.take(length)?;
        }
        Some(member)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::methods;

    /// `class A { void f() {} abstract void A(); }`, with a `long` in its pool.
    const CLASS: &[u8] =
        b"\xca\xfe\xba\xbe\0\0\0\x34\0\x07\x05\0\0\0\0\0\0\0\x09\x01\0\x01A\x07\0\x03\
        \x01\0\x01f\x01\0\x03()V\0\0\0\x04\0\0\0\0\0\0\0\x02\
        \0\0\0\x05\0\x06\0\x01\0\x05\0\0\0\x02xy\x04\0\0\x03\0\x06\0\0";

    #[test]
    fn abstract_methods_are_left_out_and_a_short_file_is_refused() {
        let names: Vec<_> = methods(CLASS).unwrap().into_iter().map(|name| name.0).collect();
        assert_eq!(names, ["A.f:()V"]);
        assert!((0..CLASS.len()).all(|length| methods(&CLASS[..length]).is_none()));
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(7), ..Config::default() })]

        #[test]
        fn damage_never_panics(changes in prop::collection::vec((0..CLASS.len(), any::<u8>()), 1..4)) {
            let mut class = CLASS.to_vec();
            changes.into_iter().for_each(|(at, byte)| class[at] = byte);
            prop_assert!(methods(&class).is_none_or(|methods| methods.len() <= class.len() / 8));
        }
    }
}
