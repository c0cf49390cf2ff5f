//! C2's barriers before JDK 24, where they are ordinary nodes of its graph.
//!
//! A call added to that graph would make both objects escape, and undo scalar replacement. So the
//! graph is left alone, and the barrier is recognised in the finished schedule: it is the only
//! `xor` of two pointers cast to integers. The casts are pinned to the barrier's place, so the
//! `xor` runs once for each barrier. Its operands come in either order; the address is the one that
//! is also used for something else, to find the card.

use std::sync::Arc;

use super::cursor::Cursor;
use super::layout::{Assembler, Witness, class_word};
use super::shape::{self, Operand};
use super::state::State;
use crate::hotspot::read;
use crate::patch::{Call, Handler};
use crate::probes::{Context, Error};

/// The most nodes that one search visits. A barrier's take fewer than ten.
const MAX_NODES: usize = 128;

/// What `scratch[1]` holds between `enter` and `exit`: which operand is the address.
const ADDRESS_FIRST: usize = 0;
const ADDRESS_SECOND: usize = 1;

/// The hook on the emission of any 64-bit `xor`.
pub struct Xor {
    state: Arc<State>,
    graph: Graph,
    output: Output,
    /// The inputs that give the instruction's first and second operand.
    inputs: [usize; 2],
}

/// What a node is given to emit into.
enum Output {
    /// A `CodeBuffer`, with the end of its instructions at this offset.
    Buffer(usize),
    Assembler(Assembler),
}

impl Xor {
    /// `spilled` is for the form whose second operand is on the stack.
    pub fn new(
        context: &Context,
        state: Arc<State>,
        assembler: Assembler,
        spilled: bool,
    ) -> Result<Self, Error> {
        let output = match context.optional_symbol_name("barriers.c2-emit-to-buffer")? {
            Some(_) => {
                let emit = Witness::new(context, "barriers.c2-emit-to-buffer")?;
                Output::Buffer(emit.fields(1, &[], ["barriers.c2-buffer-end"])?[0])
            }
            None => Output::Assembler(assembler),
        };
        // A spilled operand takes the place of the memory input, which comes first.
        let inputs = if spilled { [2, 1] } else { [1, 2] };
        Ok(Self { state, graph: Graph::new(context)?, output, inputs })
    }

    fn cursor(&self, call: &Call) -> Cursor {
        // SAFETY: the hooked function writes one instruction to its second argument, whose type
        // the row's signature fixes.
        unsafe {
            match self.output {
                Output::Buffer(end) => Cursor::new(call.arg(1) + end),
                Output::Assembler(assembler) => assembler.cursor(call.arg(1)),
            }
        }
    }
}

impl Handler for Xor {
    fn enter(&self, call: &mut Call) {
        let xor = Node { graph: &self.graph, address: call.arg(0) };
        let [first, second] = self.inputs.map(|index| xor.inputs().nth(index).flatten());
        let order = match [first, second].map(|input| input.map_or(Role::None, Node::role)) {
            [Role::Address, Role::Value] => ADDRESS_FIRST,
            [Role::Value, Role::Address] => ADDRESS_SECOND,
            // An object stored into itself.
            [Role::Address, Role::Address] if first.map(Node::casts) == second.map(Node::casts) => {
                ADDRESS_FIRST
            }
            // Short of registers, C2 gives each use of the address a cast of its own.
            [Role::Value, Role::Value] if first.is_some_and(Node::is_beside_card_cast) => {
                return self.state.miss("C2 compiled a barrier to an unknown form");
            }
            // The program's own arithmetic, or the dead remains of a barrier that reads no card.
            [Role::None, Role::None] | [Role::Value, Role::Value] => return,
            _ => return self.state.miss("C2 compiled a barrier to an unknown form"),
        };
        call.scratch = [self.cursor(call).position(), order];
    }

    fn exit(&self, call: &mut Call) {
        let [start, order] = call.scratch;
        let Some(sites) = self.state.sites().filter(|_| start != 0) else { return };
        let cursor = self.cursor(call);
        let xor = cursor.since(start).unwrap_or_default();
        match shape::xor(&xor) {
            // The `xor` has no label or relocation that moving it could upset.
            Some(operands @ [Operand::Register(target), source]) => {
                cursor.rewrite(start, &sites.instead_of_xor(target, source, operands[order]));
            }
            _ => self.state.miss("C2 gave a barrier operands of an unknown form"),
        }
    }
}

/// The layout of a `Node`, from vmStructs, and the classes that matter here.
struct Graph {
    inputs: [usize; 2],
    users: [usize; 2],
    casts: Vec<usize>,
    xors: Vec<usize>,
    /// Those that pass a value on unchanged.
    copies: Vec<usize>,
}

impl Graph {
    fn new(context: &Context) -> Result<Self, Error> {
        let field = |name| context.vm.structs.field(name);
        let classes = |row| -> Result<_, Error> {
            context.text(row)?.split_whitespace().map(|name| class_word(context, name)).collect()
        };
        Ok(Self {
            inputs: [field("Node::_in")?, field("Node::_cnt")?],
            users: [field("Node::_out")?, field("Node::_outcnt")?],
            casts: classes("barriers.c2-cast-classes")?,
            xors: classes("barriers.c2-xor-classes")?,
            copies: classes("barriers.c2-copy-classes")?,
        })
    }
}

/// What an operand of an `xor` is to a barrier.
#[derive(Clone, Copy)]
enum Role {
    None,
    Address,
    Value,
}

/// A node of the graph that this thread is compiling.
#[derive(Clone, Copy)]
struct Node<'a> {
    graph: &'a Graph,
    address: usize,
}

impl PartialEq for Node<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.address == other.address
    }
}

impl<'a> Node<'a> {
    fn is_one_of(self, classes: &[usize]) -> bool {
        // SAFETY: a node begins with its vtable pointer.
        classes.contains(&unsafe { read(self.address) })
    }

    fn edges(self, [array, count]: [usize; 2]) -> impl Iterator<Item = Option<Self>> {
        // SAFETY: these are a node's array of edges and its length, which only this thread changes.
        let (array, count) =
            unsafe { (read::<usize>(self.address + array), read::<u32>(self.address + count)) };
        (0..count as usize).map(move |index| {
            // SAFETY: an element of that array, which is null or a node.
            let address = unsafe { read(array + index * 8) };
            (address != 0).then_some(Self { address, ..self })
        })
    }

    /// Its control, and then its operands.
    fn inputs(self) -> impl Iterator<Item = Option<Self>> {
        self.edges(self.graph.inputs)
    }

    /// The nodes that take its value, without those that are merely ordered after it.
    fn users(self) -> impl Iterator<Item = Self> {
        let users = self.edges(self.graph.users).flatten();
        users.filter(move |user| user.inputs().any(|input| input == Some(self)))
    }

    /// The nodes other than copies that `next` leads to from `start`, through any copies.
    fn beyond_copies<I: Iterator<Item = Self>>(
        start: impl Iterator<Item = Self>,
        next: impl Fn(Self) -> I,
    ) -> Vec<Self> {
        let mut nodes: Vec<_> = start.take(MAX_NODES).collect();
        let mut index = 0;
        while let Some(&node) = nodes.get(index) {
            if node.is_one_of(&node.graph.copies) {
                for found in next(node) {
                    if nodes.len() < MAX_NODES && !nodes.contains(&found) {
                        nodes.push(found);
                    }
                }
            }
            index += 1;
        }
        nodes.retain(|node| !node.is_one_of(&node.graph.copies));
        nodes
    }

    /// The casts of pointers that its value comes from.
    fn casts(self) -> Vec<Self> {
        let mut sources =
            Self::beyond_copies([self].into_iter(), |copy| copy.inputs().skip(1).flatten());
        sources.retain(|source| source.is_one_of(&self.graph.casts));
        sources
    }

    /// Whether a cast that is pinned to the same place as its own is used to find a card.
    fn is_beside_card_cast(self) -> bool {
        let controls = self.casts().into_iter().filter_map(|cast| cast.inputs().next().flatten());
        let mut casts = controls.flat_map(Self::users).filter(|it| it.is_one_of(&self.graph.casts));
        casts.any(|cast| matches!(cast.role(), Role::Address))
    }

    fn role(self) -> Role {
        let casts = self.casts();
        let users = Self::beyond_copies(casts.iter().flat_map(|cast| cast.users()), Self::users);
        match users.iter().all(|user| user.is_one_of(&self.graph.xors)) {
            _ if casts.is_empty() => Role::None,
            true => Role::Value,
            false => Role::Address,
        }
    }
}
