//! What the metadata of two memory operands says about whether they can overlap: type-based tags, and alias scopes.

use super::tokens::items;
use super::{Module, node_elements};

/// Types nest no deeper than this; a cycle in malformed metadata ends here too.
const DEEPEST_TYPE: usize = 64;

type Node = u32;

/// An access to a scalar of type `access`, at `offset` in an object of type `base`.
#[derive(Clone, Copy)]
struct Tag {
    base: Node,
    access: Node,
    offset: u64,
}

fn reference(text: &str) -> Option<Node> {
    text.trim().strip_prefix('!')?.parse().ok()
}

fn integer(text: &str) -> Option<u64> {
    text.trim().rsplit(' ').next()?.parse().ok()
}

/// The node that follows `kind` in the tail of a memory operand, such as `, !tbaa !7, !noalias !9`.
fn attached(tail: &str, kind: &str) -> Option<Node> {
    items(tail.trim_start_matches(',')).find_map(|item| reference(item.trim().strip_prefix(kind)?))
}

impl Module<'_> {
    fn elements(&self, node: Node) -> impl Iterator<Item = &str> {
        node_elements(self.metadata(node).unwrap_or_default())
    }

    pub(super) fn tags_keep_apart(&self, [a, b]: [&str; 2]) -> bool {
        self.types_differ([a, b]).unwrap_or(false) || self.scopes_exclude(a, b) || self.scopes_exclude(b, a)
    }

    /// Whether, in some domain, `other` rules out every scope that `own` is in.
    fn scopes_exclude(&self, own: &str, other: &str) -> bool {
        let listed = |node: Option<Node>| -> Vec<Node> {
            node.into_iter().flat_map(|node| self.elements(node)).filter_map(reference).collect()
        };
        let scopes = listed(attached(own, "!alias.scope "));
        let excluded = listed(attached(other, "!noalias "));
        let domain = |scope: Node| self.elements(scope).nth(1).and_then(reference);
        scopes.iter().filter_map(|&scope| domain(scope)).any(|wanted| {
            scopes.iter().filter(|&&scope| domain(scope) == Some(wanted)).all(|scope| excluded.contains(scope))
        })
    }

    fn tag(&self, tail: &str) -> Option<Tag> {
        let mut elements = self.elements(attached(tail, "!tbaa ")?);
        let tag = Tag {
            base: reference(elements.next()?)?,
            access: reference(elements.next()?)?,
            offset: integer(elements.next()?)?,
        };
        // In the newer format, a type starts with its parent and not with its name.
        self.elements(tag.base).next()?.trim().starts_with("!\"").then_some(tag)
    }

    /// The member of `ty` that holds `offset`, and the offset in that. A scalar's one member is its parent type.
    fn member(&self, ty: Node, offset: u64) -> Option<(Node, u64)> {
        let mut elements = self.elements(ty).skip(1);
        let mut found = None;
        while let Some(member) = elements.next().and_then(reference) {
            let start = elements.next().and_then(integer).unwrap_or(0);
            if start <= offset {
                found = Some((member, offset - start));
            }
        }
        found
    }

    fn path(&self, ty: Node, offset: u64) -> impl Iterator<Item = (Node, u64)> {
        std::iter::successors(Some((ty, offset)), |&(ty, offset)| self.member(ty, offset)).take(DEEPEST_TYPE)
    }

    fn types_differ(&self, tails: [&str; 2]) -> Option<bool> {
        let [a, b] = [self.tag(tails[0])?, self.tag(tails[1])?];
        let (common, _) =
            self.path(a.access, 0).find(|&(ty, _)| self.path(b.access, 0).any(|(other, _)| other == ty))?;
        // Could `inner` be an access to a part of the object that `outer` reaches into?
        let may_contain = |outer: Tag, inner: Tag| {
            if outer.base == outer.access && outer.access == common {
                return Some(true);
            }
            let (_, offset) = self.path(outer.base, outer.offset).find(|&(ty, _)| ty == inner.base)?;
            Some(offset == inner.offset || inner.base == outer.access || inner.base == inner.access)
        };
        Some(!may_contain(a, b).or_else(|| may_contain(b, a)).unwrap_or(false))
    }
}
