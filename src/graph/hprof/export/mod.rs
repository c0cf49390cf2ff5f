//! A graph as a heap dump, for tools that read those. Primitive fields and elements are zero.

mod classes;
mod output;
mod roots;
mod survey;

use std::io::{self, Write};

use self::classes::Classes;
use self::output::{ID_SIZE, NO_TRACE, OBJECT_HEAD, Output, dumped_length};
use self::survey::Survey;
use super::format::{Type, heap};
use crate::graph::{Error, GraphFile, Id, Object, Shape};

pub struct Export<'a> {
    graph: &'a GraphFile,
    classes: Classes<'a>,
    survey: Survey<'a>,
}

impl<'a> Export<'a> {
    /// Reads all of the graph, so that any damage shows before anything is written.
    pub fn new(graph: &'a GraphFile) -> Result<Self, Error> {
        let classes = Classes::new(graph)?;
        Ok(Self { graph, survey: Survey::new(graph, &classes.plans, classes.count())?, classes })
    }

    /// About how many bytes [`write`](Self::write) writes.
    pub fn size(&self) -> u64 {
        self.survey.dump_bytes
    }

    pub fn write(&self, out: &mut dyn Write) -> Result<(), Error> {
        let mut out = Output::new(out, self.graph.head.time_ms)?;
        let roots = roots::Roots::new(self.graph);
        self.classes.name(&mut out)?;
        roots.name(&mut out)?;
        self.classes.load(&self.survey, &mut out)?;
        roots.trace(&mut out)?;
        self.classes.dump(&self.survey, &mut out)?;
        roots.dump(&self.survey, &mut out)?;
        let mut fields = Vec::new();
        self.survey.visit(|object, references| match self.graph.shapes[object.class as usize] {
            _ if self.survey.is_class(object.id) => Ok(()),
            Shape::PrimitiveArray { .. } => Ok(self.primitive_array(object, &mut out)?),
            Shape::ReferenceArray { .. } => {
                let (address, class) = (self.survey.address(object.id), object.class as usize);
                let class = self.survey.class_addresses[class];
                self.reference_array(address, class, object.length, references, &mut out)
            }
            _ => self.instance(object, references, &mut fields, &mut out),
        })?;
        Ok(out.finish()?)
    }

    fn instance(
        &self,
        object: Object,
        references: &mut dyn Iterator<Item = (u32, Id)>,
        fields: &mut Vec<u8>,
        out: &mut Output,
    ) -> Result<(), Error> {
        let plan = &self.classes.plans[object.class as usize];
        fields.clear();
        fields.resize(plan.len, 0);
        let mut set = |at: usize, bytes: &[u8]| fields[at..][..bytes.len()].copy_from_slice(bytes);
        let mut stack = Vec::new();
        for (slot, to) in references {
            match plan.offsets.get(slot as usize) {
                Some(&Some(at)) => set(at as usize, &self.survey.address(to).to_be_bytes()),
                None if plan.stack.is_some() => stack.push(to),
                _ => {}
            }
        }
        if let Some((at, bytes)) = plan.capacity.zip(self.survey.capacities.get(&object.id)) {
            set(at, &bytes.to_be_bytes());
        }
        if let Some((at, &array)) = plan.stack.zip(self.survey.stacks.get(&object.id)) {
            set(at, &array.to_be_bytes());
            let class = self.survey.class_addresses[self.classes.object_array];
            self.reference_array(array, class, stack.len() as u32, &mut (0..).zip(stack), out)?;
        }
        out.start(heap::INSTANCE, OBJECT_HEAD + fields.len() as u64)?;
        out.id(self.survey.address(object.id)).u32(NO_TRACE);
        out.id(self.survey.class_addresses[object.class as usize]);
        out.u32(fields.len() as u32).bytes(fields);
        Ok(())
    }

    fn reference_array(
        &self,
        address: u64,
        class: u64,
        length: u32,
        references: &mut dyn Iterator<Item = (u32, Id)>,
        out: &mut Output,
    ) -> Result<(), Error> {
        let length = dumped_length(length, Type::REFERENCE);
        out.start(heap::REFERENCE_ARRAY, OBJECT_HEAD + length * ID_SIZE)?;
        out.id(address).u32(NO_TRACE).u32(length as u32).id(class);
        let mut next = 0;
        for (slot, to) in references.take_while(|it| u64::from(it.0) < length) {
            out.zeros((u64::from(slot) - next) * ID_SIZE)?;
            out.id(self.survey.address(to));
            next = u64::from(slot) + 1;
        }
        Ok(out.zeros((length - next) * ID_SIZE)?)
    }

    fn primitive_array(&self, object: Object, out: &mut Output) -> io::Result<()> {
        let of = self.classes.plans[object.class as usize].elements;
        let length = dumped_length(object.length, of);
        let len = length * of.size(0) as u64;
        out.start(heap::PRIMITIVE_ARRAY, OBJECT_HEAD - ID_SIZE + 1 + len)?;
        out.id(self.survey.address(object.id)).u32(NO_TRACE).u32(length as u32).bytes(&[of.tag()]);
        let text = self.survey.texts.get(&object.id).and_then(|text| match of {
            Type::CHAR => Some(text.encode_utf16().flat_map(u16::to_be_bytes).collect::<Vec<_>>()),
            _ => text.chars().map(|char| u8::try_from(char).ok()).collect(),
        });
        match text.filter(|text| text.len() as u64 == len) {
            Some(text) => out.bytes(&text).zeros(0),
            None => out.zeros(len),
        }
    }
}
