//! Two operations are equal if they have the same key and equal inputs.

use super::prover::{Claim, Fault, Matching, Prover};
use crate::check::prove::BEFORE;
use crate::check::prove::graph::{NodeId, Piece, Pieces};
use crate::check::prove::steps::{Input, Operation};
use crate::machine::PReg;
use crate::mir::{AsmKind, InstrRef, Operand};

impl<'p> Prover<'_, 'p> {
    pub(super) fn operation(&self, node: NodeId) -> &'p Operation {
        self.graph.operation_of(node).expect("the node is an operation")
    }

    fn declared_inputs(&self, node: NodeId) -> &'p [Input] {
        self.graph.step_of(node).map_or(&[], |step| self.graph.program_of(node).inputs_of(step))
    }

    pub(super) fn have_same_key(&self, claim: Claim) -> bool {
        let [old, new] = claim.pieces.map(|piece| self.operation(piece.node).key);
        old == new || self.keys.variants(new).iter().any(|variant| variant.key == old)
    }

    pub(super) fn reduce_operations(&mut self, claim: Claim) -> Result<(), Fault> {
        let nodes = claim.pieces.map(|piece| piece.node);
        // This settles all their results.
        if !self.assume(nodes.map(|node| Piece::low(node, 0))) {
            return Ok(());
        }
        if self.operation(nodes[0]).reads_memory {
            self.check_access(nodes)?;
            self.check_memory(nodes)?;
            self.loads.push(nodes.map(|node| self.originals.get(&node).copied().unwrap_or(node)));
        }
        self.claim_inputs(nodes, claim)
    }

    fn instr_of(&self, node: NodeId) -> Option<InstrRef<'p>> {
        Some(self.graph.program_of(node).function.instr(self.graph.step_of(node)?.inst))
    }

    /// An instruction may give a constant by reading one undefined register twice, as an exclusive or does.
    fn keeps_idiom(&self, nodes: [NodeId; 2]) -> bool {
        let [Some(old), Some(new)] = nodes.map(|node| self.instr_of(node)) else { return true };
        let undefined = || {
            let sources = old.indexed_regs().filter(|(_, operand)| operand.is_use() && !operand.is_implicit());
            sources.filter(|(_, operand)| operand.is_undef() && operand.reg.phys().is_some())
        };
        let now = |index: usize| new.operands.get(index).and_then(Operand::phys);
        undefined().all(|(first, a)| undefined().all(|(second, b)| a.reg != b.reg || now(first) == now(second)))
    }

    /// In assembly, a clobber or a constraint without a class names its register.
    fn keeps_named_registers(&self, nodes: [NodeId; 2]) -> bool {
        let [Some(old), Some(new)] = nodes.map(|node| self.instr_of(node)) else { return true };
        for group in old.asm_groups() {
            let is_register =
                matches!(group.kind(), Some(AsmKind::Use | AsmKind::Def | AsmKind::EarlyDef | AsmKind::Clobber));
            let has_class = group.class(self.graph.programs[BEFORE].function.machine).is_some();
            let is_moved = |index: usize| {
                let reg = old.operands[index].phys();
                reg.is_some() && reg != new.operands.get(index).and_then(Operand::phys)
            };
            if is_register && !has_class && group.tied_group().is_none() && group.operands().any(is_moved) {
                return false;
            }
        }
        true
    }

    pub(super) fn claim_inputs(&mut self, nodes: [NodeId; 2], claim: Claim) -> Result<(), Fault> {
        let [old, new] = nodes;
        let readers = self.add_readers(nodes, claim);
        let [old_inputs, new_inputs] = nodes.map(|node| self.declared_inputs(node));
        let free = old_inputs.iter().take_while(|input| input.pin == PReg::NONE).count();
        // What was a virtual register may now be any physical one.
        if new_inputs.len() < free {
            return Err(Fault::Differs);
        } else if !self.keeps_named_registers(nodes) {
            return Err(Fault::IsMisplaced);
        } else if !self.keeps_idiom(nodes) {
            return Err(Fault::BreaksIdiom);
        }
        for (index, input) in old_inputs.iter().enumerate().skip(free) {
            let expected = Pieces::from_slice(self.graph.input(old, index));
            match new_inputs.iter().position(|other| other.pin == input.pin) {
                Some(position) => {
                    self.claim_values(&expected, &Pieces::from_slice(self.graph.input(new, position)), readers, None)
                }
                None if expected.iter().all(|&piece| self.graph.is_undefined(piece)) => {}
                None => return Err(Fault::IsMisplaced),
            }
        }
        let [old_key, new_key] = nodes.map(|node| self.operation(node).key);
        let matching = |order: &[u8]| -> Matching {
            let positions = order.iter().map(|&position| usize::from(position)).chain(order.len()..);
            let pair =
                |(index, position)| [self.graph.input(old, index).into(), self.graph.input(new, position).into()];
            (0..free).zip(positions).map(pair).collect()
        };
        let variants = self.keys.variants(new_key);
        if variants.is_empty() {
            for [expected, found] in matching(&[]).iter().rev() {
                self.claim_values(expected, found, readers, None);
            }
            return Ok(());
        }
        let mut matchings = Vec::from_iter((old_key == new_key).then(|| matching(&[])));
        matchings
            .extend(variants.iter().filter(|variant| variant.key == old_key).map(|variant| matching(&variant.order)));
        self.claim_one_of(matchings, readers);
        Ok(())
    }
}
