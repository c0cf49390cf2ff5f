//! The tags and types of the HPROF format. All numbers are big-endian.

/// How a dump starts. A version digit and a NUL follow.
pub const MAGIC: &[u8; 17] = b"JAVA PROFILE 1.0.";
/// How a portable heap dump starts, which is another format.
pub const OPENJ9_MAGIC: &[u8; 17] = b"\0\x12portable heap d";

/// The tags of records.
pub mod record {
    pub const SYMBOL: u8 = 0x01;
    pub const LOAD_CLASS: u8 = 0x02;
    pub const FRAME: u8 = 0x04;
    pub const TRACE: u8 = 0x05;
    /// The whole heap, with no `END` after it.
    pub const HEAP: u8 = 0x0c;
    /// The last of the tags that only profilers wrote. The `hprof` agent begins with it.
    pub const SETTINGS: u8 = 0x0e;
    pub const SEGMENT: u8 = 0x1c;
    pub const END: u8 = 0x2c;
}

/// The tags of what is inside `HEAP` and `SEGMENT`.
pub mod heap {
    pub const JNI_GLOBAL: u8 = 0x01;
    pub const JNI_LOCAL: u8 = 0x02;
    pub const JAVA_FRAME: u8 = 0x03;
    pub const NATIVE_STACK: u8 = 0x04;
    pub const STICKY_CLASS: u8 = 0x05;
    pub const THREAD_BLOCK: u8 = 0x06;
    pub const MONITOR: u8 = 0x07;
    pub const THREAD: u8 = 0x08;
    pub const CLASS: u8 = 0x20;
    pub const INSTANCE: u8 = 0x21;
    pub const REFERENCE_ARRAY: u8 = 0x22;
    pub const PRIMITIVE_ARRAY: u8 = 0x23;
    pub const UNKNOWN_ROOT: u8 = 0xff;
}

/// The type of a field or an element, by its tag.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Type(u8);

impl Type {
    pub const REFERENCE: Self = Self(2);
    pub const CHAR: Self = Self(5);
    pub const BYTE: Self = Self(8);
    const FIRST_PRIMITIVE: u8 = 4;
    const DESCRIPTORS: &[u8; 8] = b"ZCFDBSIJ";

    pub fn from_tag(tag: u8) -> Option<Self> {
        matches!(tag, 2 | 4..=11).then_some(Self(tag))
    }

    /// The primitive type with that letter in a field descriptor.
    pub fn of(descriptor: u8) -> Option<Self> {
        Self::primitives().find(|it| it.descriptor() == descriptor)
    }

    pub fn primitives() -> impl Iterator<Item = Self> {
        (Self::FIRST_PRIMITIVE..).take(Self::DESCRIPTORS.len()).map(Self)
    }

    pub fn tag(self) -> u8 {
        self.0
    }

    /// Its letter in a field descriptor.
    pub fn descriptor(self) -> u8 {
        self.0.checked_sub(Self::FIRST_PRIMITIVE).map_or(b'L', |at| Self::DESCRIPTORS[at as usize])
    }

    /// The name of a primitive type in source code.
    pub fn keyword(self) -> &'static str {
        let keywords = ["boolean", "char", "float", "double", "byte", "short", "int", "long"];
        self.0.checked_sub(Self::FIRST_PRIMITIVE).map_or("", |at| keywords[at as usize])
    }

    /// Its bytes, where a reference has `reference`.
    pub fn size(self, reference: usize) -> usize {
        if self == Self::REFERENCE { reference } else { 1 << (self.0 & 3) }
    }
}
