//! What the sampler keeps of each class.

use std::rc::Rc;

use super::objects::{Declared, Field, Objects};
use super::shape::Pair;

/// A key with more fields than this is a thing of its own, and does not wrap a name or a number.
const MOST_WRAPPED: usize = 6;
/// How many references of an instance a probe follows.
const MOST_FOLLOWED: usize = 32;

pub struct Form {
    /// Without its package.
    pub name: Box<str>,
    pub kind: Kind,
    pub pair: Option<Pair<Field>>,
    /// The fields that keep something alive.
    pub references: Box<[Field]>,
}

/// How an instance reads as a key.
pub enum Kind {
    String {
        value: Field,
        coder: Option<Field>,
    },
    /// As this one field does: a boxed number, or the constant of an enum.
    Alias(Field),
    /// As its class with these fields, in the order of their names.
    Wrapper(Box<[(String, Field)]>),
    /// With the descriptor of its elements.
    Array(u8),
    /// As the name of its class.
    Opaque,
}

#[derive(Default)]
pub struct Forms(Vec<Option<Rc<Form>>>);

impl Forms {
    #[inline]
    pub fn of<O: Objects>(&mut self, objects: &mut O, object: O::Object) -> &Rc<Form> {
        let class = objects.class(object) as usize;
        if self.0.len() <= class {
            self.0.resize(class + 1, None);
        }
        self.0[class].get_or_insert_with(|| Rc::new(Form::new(objects.declared(object))))
    }
}

impl Form {
    #[cold]
    fn new(Declared { names, mut fields }: Declared) -> Self {
        let own = names.first().map_or("", |name| name.split('/').next().unwrap_or(name));
        let extends = |name: &str| names.iter().any(|it| it == name);
        // The JVM has fields of its own in these, which a dump leaves out.
        if extends("java.lang.Class") || extends("jdk.internal.vm.StackChunk") {
            fields.clear();
        }
        // The collector's own list may run through dead objects.
        fields.retain(|it| it.0 != "discovered" || !extends("java.lang.ref.Reference"));
        let named = |name: &str| fields.iter().rfind(|it| it.0 == name).map(|it| it.1);
        let is_weak = |name: &str| extends("java.lang.ref.Reference") && name == "referent";
        let strong = fields.iter().filter(|it| it.1.is_reference() && !is_weak(&it.0));
        let is_told =
            |name: &str| !name.to_lowercase().contains("hash") && !name.starts_with("this$");
        let mut told = Vec::from_iter(fields.iter().filter(|it| is_told(&it.0)).cloned());
        told.sort_by(|a, b| a.0.cmp(&b.0));
        let kind = match (own.as_bytes(), named("value")) {
            (&[b'[', descriptor], _) => Kind::Array(descriptor),
            ([b'[', ..], _) => Kind::Array(b'L'),
            (b"java.lang.String", Some(value)) if value.is_reference() => {
                Kind::String { value, coder: named("coder").filter(|it| !it.is_reference()) }
            }
            (_, Some(value)) if own.starts_with("java.lang.") && fields.len() == 1 => {
                Kind::Alias(value)
            }
            _ if extends("java.lang.Enum") => named("name").map_or(Kind::Opaque, Kind::Alias),
            _ if extends("java.lang.ref.Reference") => {
                named("referent").map_or(Kind::Opaque, Kind::Alias)
            }
            _ if (1..=MOST_WRAPPED).contains(&told.len()) => Kind::Wrapper(told.into()),
            _ => Kind::Opaque,
        };
        Self {
            name: own
                .rsplit(['.', '$'])
                .find(|it| it.parse::<u32>().is_err())
                .unwrap_or(own)
                .into(),
            kind,
            pair: Pair::of(own, fields.iter().map(|(name, field)| (&**name, *field))),
            references: strong.map(|it| it.1).take(MOST_FOLLOWED).collect(),
        }
    }

    /// The descriptor of its elements, if it is a class of arrays.
    pub fn elements(&self) -> Option<u8> {
        if let Kind::Array(descriptor) = self.kind { Some(descriptor) } else { None }
    }
}
