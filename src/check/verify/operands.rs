//! Each instruction by itself: the number, kinds, classes and ties of its operands.

use crate::machine::{Class, Desc, Opcode, OperandKind, Property, SubReg};
use crate::mir::{Function, FunctionFlags, Inst, InstrRef, Operand, Problem, Reg, RegOperand};
use rustc_hash::FxHashSet;

type Verdict = Result<(), String>;

fn require(holds: bool, complaint: &str) -> Verdict {
    if holds { Ok(()) } else { Err(complaint.into()) }
}

struct Checker<'a> {
    function: &'a Function,
    /// Combinations of class, part and demanded class that have been found to fit.
    fitting: FxHashSet<(Class, SubReg, Option<Class>)>,
}

pub fn check(function: &Function, problems: &mut Vec<Problem>) {
    let mut checker = Checker { function, fitting: FxHashSet::default() };
    for inst in function.unordered_insts() {
        let instr = function.instr(inst);
        let desc = function.desc(inst);
        let mut report = |complaint: String| problems.push(function.problem_at(inst, complaint));
        if instr.operands.len() < desc.operand_count() {
            report(format!(
                "{} takes {} operands, and has {}",
                function.opcode_name(inst),
                desc.operand_count(),
                instr.operands.len()
            ));
            continue;
        }
        for index in 0..instr.operands.len() {
            if let Err(complaint) = checker.operand(instr, desc, index) {
                report(format!("operand {index} of {} {complaint}", function.opcode_name(inst)));
            }
        }
        checker
            .common_opcode(inst)
            .unwrap_or_else(|complaint| report(format!("{} {complaint}", function.opcode_name(inst))));
    }
}

impl Checker<'_> {
    fn operand(&mut self, instr: InstrRef, desc: Desc, index: usize) -> Verdict {
        let operand = &instr.operands[index];
        let is_described = index < desc.operand_count()
            && !(desc.is(Property::Variadic) && index + 1 == desc.operand_count() && index >= desc.def_count());
        let Operand::Reg(reg) = operand else {
            require(
                index >= desc.def_count() || instr.opcode == Opcode::PATCHPOINT || instr.opcode == Opcode::STATEPOINT,
                "must be a register",
            )?;
            return require(
                !is_described || desc.kind(index) != OperandKind::Register || operand.slot().is_some(),
                "must be a register",
            );
        };
        if is_described && instr.opcode != Opcode::PATCHPOINT {
            require(!reg.is_implicit(), "must be explicit")?;
            if !desc.is_optional_def(index) {
                require(
                    reg.is_def() == (index < desc.def_count()),
                    if reg.is_def() { "must be a use" } else { "must be a definition" },
                )?;
            }
            require(desc.kind(index) != OperandKind::Immediate, "must not be a register")?;
        } else if !desc.is(Property::Variadic) {
            require(reg.is_implicit() || reg.reg == Reg::NONE, "is one explicit operand too many")?;
        }
        self.tie(instr, desc, index, reg)?;
        self.class(reg, if reg.is_implicit() { None } else { desc.class(index) })
    }

    fn tie(&self, instr: InstrRef, desc: Desc, index: usize, operand: &RegOperand) -> Verdict {
        let partner = match operand.tie {
            Some(def) if operand.is_use() => usize::from(def),
            _ => return Ok(()),
        };
        require(
            index >= desc.operand_count() || desc.tied_def(index) == Some(partner),
            "is tied, but not as its opcode says",
        )?;
        let partner = instr.reg_at(partner);
        require(
            operand.reg.phys().is_none() || partner.reg.is_virtual() || partner.reg == operand.reg,
            "must be the register that it is tied to",
        )
    }

    fn class(&mut self, operand: &RegOperand, demanded: Option<Class>) -> Verdict {
        let machine = self.function.machine;
        if let Some((reg, class)) =
            operand.reg.phys().zip(demanded).filter(|&(reg, class)| !machine.contains(class, reg))
        {
            return Err(format!(
                "must be in class {}, which ${} is not",
                machine.class_name(class),
                machine.reg_name(reg)
            ));
        }
        let Some(class) = operand.reg.virt().and_then(|reg| self.function.try_class(reg)) else { return Ok(()) };
        let fits = match operand.sub {
            SubReg::WHOLE => demanded.is_none_or(|demanded| machine.is_subclass(class, demanded)),
            sub => {
                let has_part = |&reg: &_| {
                    machine
                        .sub_register(reg, sub)
                        .is_some_and(|part| demanded.is_none_or(|demanded| machine.contains(demanded, part)))
                };
                self.fitting.contains(&(class, sub, demanded))
                    || machine.members(class).iter().all(has_part) && self.fitting.insert((class, sub, demanded))
            }
        };
        if fits {
            return Ok(());
        }
        let part =
            if operand.sub.is_whole() { String::new() } else { format!("{} of ", machine.subreg_name(operand.sub)) };
        Err(match demanded {
            Some(demanded) => {
                format!("must be in class {}, but is {part}{}", machine.class_name(demanded), machine.class_name(class))
            }
            None => format!("is {part}{}, which not every register of that class has", machine.class_name(class)),
        })
    }

    /// The shapes of the target-independent instructions, which their descriptions leave open.
    fn common_opcode(&self, inst: Inst) -> Verdict {
        let function = self.function;
        let instr = self.function.instr(inst);
        let is_source = |index: usize| instr.operands.get(index).and_then(Operand::reg).is_some_and(RegOperand::is_use);
        let is_index =
            |index: usize| instr.imm_at(index).and_then(|number| function.machine.subreg_numbered(number)).is_some();
        let pairs = || (1..instr.explicit_count()).step_by(2);
        match instr.opcode {
            Opcode::COPY => require(is_source(1), "must copy a register"),
            Opcode::PHI => {
                require(!function.flags.contains(FunctionFlags::NO_PHIS), "is in a function without PHIs")?;
                require(
                    instr.regs().all(|operand| operand.reg.is_virtual() && !operand.is_implicit()),
                    "takes only virtual registers",
                )?;
                require(
                    pairs().all(|at| is_source(at) && instr.operands.get(at + 1).and_then(Operand::block).is_some()),
                    "takes pairs of a register and a block",
                )
            }
            Opcode::REG_SEQUENCE => require(
                pairs().all(|at| is_source(at) && is_index(at + 1))
                    && instr.operands[0].reg().is_some_and(|def| def.sub.is_whole()),
                "takes pairs of a register and a sub-register index",
            ),
            Opcode::INSERT_SUBREG => {
                require(is_source(1) && is_source(2) && is_index(3), "takes two registers and a sub-register index")
            }
            Opcode::SUBREG_TO_REG => {
                require(is_source(2) && is_index(3), "takes a number, a register and a sub-register index")
            }
            Opcode::EXTRACT_SUBREG => require(is_source(1) && is_index(2), "takes a register and a sub-register index"),
            Opcode::DBG_VALUE => require(
                instr.operands.len() == 4,
                "takes a location, an offset or $noreg, a variable and an expression",
            ),
            Opcode::DBG_VALUE_LIST => {
                require(instr.operands.len() >= 2, "takes a variable, an expression and locations")
            }
            Opcode::INLINEASM | Opcode::INLINEASM_BR => {
                require(instr.imm_at(1).is_some(), "takes a string and a flag word")?;
                require(
                    instr.asm_groups().all(|group| group.operands().end <= instr.operands.len()),
                    "has fewer operands than its flag words announce",
                )
            }
            _ => Ok(()),
        }
    }
}
