//! The form of the tables that list what llc's sinking, allocation and frames depend on, and what mirtool does about
//! each entry. Refusals and warnings come from these tables, and so does their page in the manual.
//!
//! Whatever is not listed, llc's passes do not read. A calling convention is the exception: one that is not listed
//! is refused.

use super::Subtarget;
use super::features::Features;
use crate::machine::{Opcode, PReg};
use crate::mir::{Attributes, Function, Inst, InstrRef, Operand, Problem};
use crate::target::{Loss, Stage, Warning};
use fixedbitset::FixedBitSet;
use std::cell::OnceCell;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// Of the function, or of one of its parameters.
    Attribute,
    ModuleFlag,
    Convention,
    Feature,
    Triple,
    /// A pass of llc's that lies among those that mirtool replaces.
    Pass,
    /// Something in the function's instructions or header.
    Code,
}

/// Where in the file an entry was found to apply, if that is known.
pub type Site = Option<u32>;

/// How to tell whether an entry applies to a function.
#[derive(Clone, Copy)]
pub enum Sign {
    /// The function has an attribute or a feature of one of the entry's names.
    Name,
    /// It has such an attribute or module flag, with a value that is none of these.
    ValueOtherThan(&'static [&'static str]),
    Opcodes(&'static [Opcode]),
    Test(fn(&Subject) -> Option<Site>),
}

#[derive(Clone, Copy)]
pub enum Treatment {
    Honoured,
    /// It makes llc's code smaller or faster, or else is dealt with outside mirtool's stretch of the pipeline.
    WithoutBearing,
    Refused(&'static [Stage], Sign),
    /// mirtool's output is right, but llc will lose something when it resumes, or a request goes unmet.
    Warned(Loss, Sign),
}

#[derive(Clone, Copy)]
pub struct Dependency {
    pub kind: Kind,
    /// As LLVM spells them, comma-separated. Empty for [`Kind::Code`].
    pub names: &'static str,
    pub treatment: Treatment,
    /// What a message says, where the name does not say enough.
    pub case: &'static str,
    /// What mirtool does, or the way round. Messages give it as their help.
    pub note: &'static str,
}

pub const FRAMES: &[Stage] = &[Stage::Frames];
pub const ALLOCATION: &[Stage] = &[Stage::Allocation];
pub const EITHER: &[Stage] = &[Stage::Allocation, Stage::FirstRound, Stage::Frames];

impl Kind {
    pub const fn named(self, names: &'static str) -> Dependency {
        Dependency { kind: self, names, treatment: Treatment::Honoured, case: "", note: "" }
    }
}

/// An entry about the function's own code.
pub const fn code(case: &'static str) -> Dependency {
    Kind::Code.named("").case(case)
}

impl Dependency {
    pub const fn case(self, case: &'static str) -> Self {
        Dependency { case, ..self }
    }

    pub const fn note(self, note: &'static str) -> Self {
        Dependency { note, ..self }
    }

    pub const fn without_bearing(self, note: &'static str) -> Self {
        Dependency { treatment: Treatment::WithoutBearing, note, ..self }
    }

    pub const fn refused(self, stages: &'static [Stage], sign: Sign) -> Self {
        Dependency { treatment: Treatment::Refused(stages, sign), ..self }
    }

    pub const fn warned(self, loss: Loss, sign: Sign) -> Self {
        Dependency { treatment: Treatment::Warned(loss, sign), ..self }
    }

    pub fn names(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.names.split_terminator(',').map(str::trim_ascii_start)
    }

    /// The name by which the entry applies to `subject`, and where.
    fn find(&self, sign: Sign, subject: &Subject) -> Option<(&'static str, Site)> {
        let attributes = &subject.function.attributes;
        let value = |name| match self.kind {
            Kind::ModuleFlag => attributes.module_flag(name),
            _ => attributes.get(name),
        };
        let name = match sign {
            Sign::Name if self.kind == Kind::Feature => self.names().find(|name| subject.features.has(name)),
            Sign::Name => self.names().find(|name| value(name).is_some()),
            Sign::ValueOtherThan(known) => {
                self.names().find(|name| value(name).is_some_and(|value| !known.contains(&value)))
            }
            Sign::Opcodes(opcodes) => return Some((self.names, subject.find_opcode(opcodes)?)),
            Sign::Test(test) => return Some((self.names, test(subject)?)),
        };
        Some((name?, subject.function.source))
    }

    fn describe(&self, name: &str, attributes: &Attributes) -> String {
        match self.kind {
            Kind::Pass => format!("{} before llc's {name}", self.case),
            _ if !self.case.is_empty() => self.case.to_owned(),
            Kind::Feature => format!("the feature '+{name}'"),
            Kind::ModuleFlag => {
                format!(
                    "the module flag '{name}' with the value '{}'",
                    attributes.module_flag(name).unwrap_or_default()
                )
            }
            _ => match attributes.get(name) {
                None | Some("") => format!("the attribute '{name}'"),
                Some(value) => format!("the attribute '{name}' with the value '{value}'"),
            },
        }
    }
}

/// A function on its subtarget. An entry searches the instructions only if their opcodes or registers show that it may
/// apply.
pub struct Subject<'a> {
    pub function: &'a Function,
    pub subtarget: &'a Subtarget,
    pub features: &'a Features,
    registers: OnceCell<FixedBitSet>,
}

impl<'a> Subject<'a> {
    pub fn new(function: &'a Function, subtarget: &'a Subtarget, features: &'a Features) -> Self {
        Subject { function, subtarget, features, registers: OnceCell::new() }
    }

    /// The function as a whole, if `applies`.
    pub fn whole_if(&self, applies: bool) -> Option<Site> {
        applies.then_some(self.function.source)
    }

    /// The first instruction that passes `test`, debug instructions aside.
    pub fn find(&self, test: impl Fn(Inst, InstrRef) -> bool) -> Option<Site> {
        let function = self.function;
        let passes = |&inst: &Inst| test(inst, function.instr(inst)) && !function.instr(inst).is_debug();
        function.unordered_insts().find(passes)?;
        let inst = function.all_insts().find(passes)?;
        Some(function.instr(inst).notes.source.or(function.source))
    }

    pub fn find_opcode(&self, wanted: &[Opcode]) -> Option<Site> {
        self.find_among(|opcode| wanted.contains(&opcode), |_| true)
    }

    /// The first instruction that passes `test`, among those whose opcode `is_wanted`.
    pub fn find_among(&self, is_wanted: impl Fn(Opcode) -> bool, test: impl Fn(InstrRef) -> bool) -> Option<Site> {
        if !self.function.possible_opcodes().iter().any(|&opcode| is_wanted(opcode)) {
            return None;
        }
        self.find(|_, instr| is_wanted(instr.opcode) && test(instr))
    }

    /// Whether an operand names one of `regs`.
    pub fn names_any(&self, regs: &[PReg]) -> bool {
        let named = self.registers();
        regs.iter().any(|reg| named.contains(reg.0.into()))
    }

    /// The first `COPY` that names `reg`.
    pub fn find_copy_of(&self, reg: PReg) -> Option<Site> {
        self.find(|_, instr| instr.as_copy().is_some() && instr.mentions(reg))
    }

    /// The physical registers that the instructions name.
    fn registers(&self) -> &FixedBitSet {
        self.registers.get_or_init(|| {
            let mut named = FixedBitSet::with_capacity(self.function.machine.reg_count());
            for inst in self.function.unordered_insts() {
                for reg in self.function.instr(inst).operands.iter().filter_map(Operand::phys) {
                    named.insert(reg.index());
                }
            }
            named
        })
    }

    /// Refuses the function if an entry of `tables` stands against `stage`.
    pub fn check(&self, tables: &[&[Dependency]], stage: Stage) -> Result<(), Problem> {
        for entry in tables.iter().copied().flatten() {
            if let Treatment::Refused(stages, sign) = entry.treatment
                && stages.contains(&stage)
                && let Some((name, site)) = entry.find(sign, self)
            {
                return Err(refusal(&entry.describe(name, &self.function.attributes), entry.note).at(site));
            }
        }
        if stage == Stage::Frames { self.check_convention(tables) } else { Ok(()) }
    }

    /// The registers to save may be in the text, but a convention can ask more of a frame than that.
    fn check_convention(&self, tables: &[&[Dependency]]) -> Result<(), Problem> {
        let convention = &self.function.attributes.convention;
        let entries = tables.iter().copied().flatten().filter(|entry| entry.kind == Kind::Convention);
        if convention.is_empty() || entries.flat_map(Dependency::names).any(|name| name == convention) {
            return Ok(());
        }
        Err(unsupported_convention(self.function))
    }

    pub fn warnings(&self, tables: &[&[Dependency]]) -> Vec<Warning> {
        let mut warnings = Vec::new();
        for entry in tables.iter().copied().flatten() {
            if let Treatment::Warned(loss, sign) = entry.treatment
                && let Some((_, site)) = entry.find(sign, self)
            {
                let problem = Problem::new(entry.case).at(site).help(entry.note);
                warnings.push(Warning { loss, problem, functions: vec![self.function.name.to_string()] });
            }
        }
        warnings
    }
}

/// Says that `what` is not supported. `help` may be empty.
pub fn refusal(what: &str, help: &str) -> Problem {
    let help = if help.is_empty() { "docs/targets.md lists what each target supports" } else { help };
    Problem::new(format!("{what} is not supported")).help(help)
}

pub fn unsupported_convention(function: &Function) -> Problem {
    refusal(&format!("the calling convention '{}'", function.attributes.convention), "").at(function.source)
}
