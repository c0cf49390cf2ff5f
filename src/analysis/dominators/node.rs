//! The numbers of objects.

/// An object, by its number.
pub type Node = u32;

/// Stands for all GC roots together, and in [`Marks`](super::Marks) for an object that is missing.
pub const ROOT: Node = 0;

/// How far apart two nodes of one small structure may be.
const NEAR: u32 = 64;

/// Writes a node as seen from `base`: by its distance if it is near. So it comes out the same in all
/// structures of one shape, and so does an object that they share.
#[inline(always)]
pub fn relative(node: Node, base: Node) -> u32 {
    let distance = node.wrapping_sub(base).wrapping_add(NEAR);
    if distance < 2 * NEAR { distance } else { node + 2 * NEAR }
}

/// The reverse of [`relative`].
#[inline(always)]
pub fn absolute(relative: u32, base: Node) -> Node {
    if relative < 2 * NEAR { base + relative - NEAR } else { relative - 2 * NEAR }
}
