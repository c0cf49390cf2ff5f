//! A graph's classes as a dump has them: each with its own fields only, and with its statics.

use std::borrow::Cow;
use std::io;

use rustc_hash::FxHashMap;

use super::output::{ID_SIZE, NO_TRACE, Output};
use super::survey::{Plan, Survey};
use crate::graph::hprof::classes::{MAX_DEPTH, MAX_INHERITED};
use crate::graph::hprof::format::{Type, heap, record};
use crate::graph::{Class, Error, GraphFile, Shape};

/// The field of a stack chunk that is made up, for an array of the references in its frames.
const STACK: &str = "<stack>";
const CONSTANTS: &str = "<resolved_references>";
/// The static field that is made up for each thing that the JVM keeps for a class's loader.
const HANDLE: &str = "<loader_handle>";
const DISCOVERED: (&str, Type) = ("discovered", Type::REFERENCE);
const MAX_FIELDS: usize = u16::MAX as usize;

pub struct Classes<'a> {
    graph: &'a GraphFile,
    /// By class, the instance fields that it declares.
    declared: Vec<Vec<(&'a str, Type)>>,
    pub plans: Vec<Plan>,
    /// The class `Object[]`, which is one past the graph's if that has none.
    pub object_array: usize,
    /// The fields of `java.lang.Class`, as statics: a dump has no other place for them.
    mirror_fields: Vec<String>,
}

impl<'a> Classes<'a> {
    pub fn new(graph: &'a GraphFile) -> Result<Self, Error> {
        let mut declared = vec![Vec::new(); graph.classes.len()];
        for class in &graph.classes {
            // A class that has no instances may be described by its subclasses only.
            let mut seen = FxHashMap::<_, usize>::default();
            for field in &class.fields {
                let (list, seen) = (
                    &mut declared[field.declarer as usize],
                    seen.entry(field.declarer).or_default(),
                );
                *seen += 1;
                if list.len() < *seen {
                    list.push((&*field.name, Type::REFERENCE));
                }
            }
        }
        // MAT adds up the fields of a class to get its size.
        for reference in graph.classes.iter().filter_map(Class::omitted_discovered) {
            let list = &mut declared[reference as usize];
            if !list.contains(&DISCOVERED) {
                list.push(DISCOVERED);
            }
        }
        for ((class, shape), list) in graph.classes.iter().zip(&graph.shapes).zip(&mut declared) {
            list.extend(
                matches!(shape, Shape::StackChunk { .. }).then_some((STACK, Type::REFERENCE)),
            );
            let primitives = class.primitives.iter();
            list.extend(primitives.filter_map(|it| Some((&*it.name, Type::of(it.descriptor)?))));
            if list.len() > MAX_FIELDS {
                return Err(Error::PastLimit("a class has more than 65,535 fields"));
            }
        }
        let object_array = graph.classes.iter().position(|it| it.name == "[Ljava.lang.Object;");
        let mirror = graph.shapes.iter().enumerate().find_map(|(id, shape)| match *shape {
            Shape::Mirror { slots } => Some((&graph.classes[id].fields, slots as usize)),
            _ => None,
        });
        let mirror_fields = mirror.iter().flat_map(|&(fields, slots)| {
            let name = |slot: usize| format!("<{}>", fields.get(slot).map_or("?", |it| &it.name));
            (0..slots.min(MAX_FIELDS)).map(name)
        });
        let mut classes = Self {
            graph,
            declared,
            plans: Vec::new(),
            object_array: object_array.unwrap_or(graph.classes.len()),
            mirror_fields: mirror_fields.collect(),
        };
        let mut inherited = 0;
        let plans = (0..graph.classes.len()).map(|id| classes.plan(id, &mut inherited));
        classes.plans = plans.collect::<Result<_, _>>()?;
        Ok(classes)
    }

    pub fn count(&self) -> usize {
        self.plans.len().max(self.object_array + 1)
    }

    fn plan(&self, id: usize, inherited: &mut usize) -> Result<Plan, Error> {
        let (class, shape) = (&self.graph.classes[id], self.graph.shapes[id]);
        let named = class.name.strip_prefix('[').and_then(|rest| Type::of(rest.bytes().next()?));
        let elements = match shape {
            Shape::PrimitiveArray { .. } => named.unwrap_or(Type::BYTE),
            _ => Type::REFERENCE,
        };
        let mut plan = Plan { len: 0, offsets: Vec::new(), stack: None, capacity: None, elements };
        // By declaring class, where its next reference field goes. Those come first.
        let mut next = FxHashMap::default();
        let parent = |&id: &usize| Some(self.graph.classes[id].superclass? as usize);
        for (depth, ancestor) in std::iter::successors(Some(id), parent).enumerate() {
            *inherited += 1 + self.declared[ancestor].len();
            if depth == MAX_DEPTH || *inherited > MAX_INHERITED {
                return Err(Error::PastLimit("its classes have too many superclasses or fields"));
            }
            next.insert(ancestor, plan.len as u32);
            for &(name, of) in &self.declared[ancestor] {
                match (name, of.descriptor()) {
                    (STACK, b'L') => plan.stack = Some(plan.len),
                    ("capacity", b'I') => plan.capacity = Some(plan.len),
                    _ => {}
                }
                plan.len += of.size(ID_SIZE as usize);
            }
        }
        let offsets = class.fields.iter().map(|field| {
            let next = next.get_mut(&(field.declarer as usize))?;
            Some(std::mem::replace(next, *next + ID_SIZE as u32))
        });
        plan.offsets = offsets.collect();
        Ok(plan)
    }

    /// `a/B+0x1f00` for the hidden class `a.B/0x1f00`.
    fn internal_name(&self, id: usize) -> Cow<'static, str> {
        match self.graph.classes.get(id).map(|class| &class.name) {
            Some(name) if !name.is_empty() => name.replace('/', "+").replace('.', "/").into(),
            Some(_) if self.graph.shapes[id].is_array() => format!("[LUnknown{id};").into(),
            Some(_) => format!("Unknown{id}").into(),
            None => "[Ljava/lang/Object;".into(),
        }
    }

    /// Defines all the symbols that classes use.
    pub fn name(&self, out: &mut Output) -> io::Result<()> {
        (0..self.count()).try_for_each(|id| out.define(&self.internal_name(id)))?;
        let statics = self.graph.classes.iter().flat_map(|class| &class.statics);
        let statics =
            statics.chain(&self.mirror_fields).map(String::as_str).chain([CONSTANTS, HANDLE]);
        let fields = self.declared.iter().flatten().map(|field| field.0);
        statics.chain(fields).try_for_each(|name| out.define(name))
    }

    /// A class's serial number is 1 more than its number in the graph.
    pub fn load(&self, survey: &Survey, out: &mut Output) -> io::Result<()> {
        for (id, &address) in survey.class_addresses.iter().enumerate() {
            out.u32(id as u32 + 1).id(address).u32(NO_TRACE).symbol(&self.internal_name(id));
            out.record(record::LOAD_CLASS)?;
        }
        Ok(())
    }

    pub fn dump(&self, survey: &Survey, out: &mut Output) -> io::Result<()> {
        let is_object =
            |class: &Class| class.name == "java.lang.Object" && class.superclass.is_none();
        let object = self.graph.classes.iter().position(is_object);
        let (made_up, mut handles) = (Class::default(), survey.handles.clone());
        for (id, &address) in survey.class_addresses.iter().enumerate() {
            let class = self.graph.classes.get(id).unwrap_or(&made_up);
            let is_object = object == Some(id);
            // Only an empty `Object` can be added above a class with no change to its instances.
            let top = object.filter(|&object| !is_object && self.declared[object].is_empty());
            let superclass = class.superclass.map(|it| it as usize).or(top);
            out.start(heap::CLASS, 0)?;
            out.id(address).u32(NO_TRACE).id(superclass.map_or(0, |it| survey.class_addresses[it]));
            // Its loader, signers and protection domain, and two unused ids.
            out.id(survey.address(class.loader)).zeros(4 * ID_SIZE)?;
            out.u32(if is_object { self.header() } else { self.instance_size(id) }).bytes(&[0, 0]);

            let mut statics = self.statics(class, survey.statics.get(id).map_or(&[], |it| it));
            // A dump's loader has no field for them, so the first of its classes gets them.
            let holder = if class.hidden { class.mirror } else { class.loader };
            let is_array = self.graph.shapes.get(id).is_none_or(|shape| shape.is_array());
            let kept = (!is_array).then(|| handles.remove(&holder)).flatten();
            statics.extend(kept.into_iter().flatten().map(|to| (HANDLE, to)));
            statics.truncate(MAX_FIELDS);
            out.bytes(&(statics.len() as u16).to_be_bytes());
            for (name, to) in statics {
                out.symbol(name).bytes(&[Type::REFERENCE.tag()]).id(survey.address(to));
            }
            let fields = self.declared.get(id).map_or(&[][..], |it| it);
            out.bytes(&(fields.len() as u16).to_be_bytes());
            for (name, of) in fields {
                out.symbol(name).bytes(&[of.tag()]);
            }
        }
        Ok(())
    }

    /// VisualVM believes the sizes of instances if `Object` has one, which it takes for a mark word
    /// and one reference.
    fn header(&self) -> u32 {
        match self.graph.head.reference_size {
            8 => 16,
            _ => self.graph.head.object_header.clamp(8, 12),
        }
    }

    fn instance_size(&self, id: usize) -> u32 {
        match self.graph.shapes.get(id) {
            Some(&Shape::Instance { size, .. }) => size,
            Some(Shape::Mirror { .. } | Shape::StackChunk { .. }) => self.plans[id].len as u32,
            _ => 0,
        }
    }

    /// From the slots of its mirror that are not null.
    fn statics<'b>(&'b self, class: &'b Class, slots: &[(u32, u64)]) -> Vec<(&'b str, u64)> {
        let mut statics: Vec<_> = class.statics.iter().map(|name| (name.as_str(), 0)).collect();
        for &(slot, to) in slots {
            match (slot as usize).checked_sub(self.mirror_fields.len()) {
                None => statics.push((&self.mirror_fields[slot as usize], to)),
                Some(index) if index < class.statics.len() => statics[index].1 = to,
                Some(_) => statics.push((CONSTANTS, to)),
            }
        }
        statics
    }
}
