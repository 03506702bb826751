//! The one table of passes: their names, what each takes, and what runs for it.

use crate::knobs::Knob;
use crate::machine::Property;
use crate::mir::{Function, FunctionFlags, Inst, InstFlags, Problem};
use crate::pass::out_of_ssa::{coalesce, phis, two_address};
use crate::pass::{Context, cleanup, frame, greedy, postra_sink, shrink_wrap, sink};
use crate::report::{analyses, dot, reaching};

/// The form of code that a pass takes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// Whatever llc can print.
    Any,
    /// Selected instructions, without bundles.
    Selected,
    Ssa,
    WithoutPhis,
    Allocated,
    /// Allocated, and without a prologue yet.
    Unframed,
}

#[derive(Clone, Copy)]
pub enum Action {
    Nothing,
    Verify,
    Report(Run),
    Transform(Run),
}

pub type Run = fn(&mut Function, &mut Context) -> Result<(), Problem>;

pub struct Pass {
    /// The first is the pass's own; the rest are llc's.
    pub names: &'static [&'static str],
    pub takes: Form,
    pub action: Action,
    pub summary: &'static str,
}

const fn pass(names: &'static [&'static str], takes: Form, action: Action, summary: &'static str) -> Pass {
    Pass { names, takes, action, summary }
}

use Action::{Nothing, Report, Transform, Verify};

static PHI_ELIM: Pass =
    pass(&["phi-elim", "phi-node-elimination"], Form::Selected, Transform(phis::run), "Replace PHIs by copies");
static TWO_ADDRESS: Pass = pass(
    &["two-address", "twoaddressinstruction", "two-address-instruction"],
    Form::WithoutPhis,
    Transform(two_address::run),
    "Give tied operands one register",
);
static COALESCE: Pass = pass(
    &["coalesce", "register-coalescer"],
    Form::WithoutPhis,
    Transform(coalesce::run),
    "Join the two sides of copies",
);
pub static SINK: Pass =
    pass(&["sink", "machine-sink"], Form::Ssa, Transform(sink::run), "Sink instructions to the blocks that need them");
pub static GREEDY: Pass = pass(
    &["greedy"],
    Form::Selected,
    Transform(greedy::run),
    "Allocate registers, leaving SSA form first where needed",
);
pub static PEI: Pass = pass(
    &["pei", "prologepilog", "prolog-epilog"],
    Form::Unframed,
    Transform(frame::run),
    "Lay out the frame, and insert prologue and epilogue",
);

pub static REACHING_DEFS: Pass = pass(
    &["print<reaching-defs>", "print<reaching-def>"],
    Form::Allocated,
    Report(reaching::print),
    "Print the definitions that reach each use",
);

pub static PASSES: &[&Pass] = &[
    &SINK,
    &PHI_ELIM,
    &TWO_ADDRESS,
    &COALESCE,
    &GREEDY,
    &pass(
        &["virtregrewriter", "virt-reg-rewriter"],
        Form::Allocated,
        Nothing,
        "Accepted after greedy, which does this work itself",
    ),
    &pass(
        &["cleanup"],
        Form::Allocated,
        Transform(cleanup::run),
        "Remove dead definitions, and reloads and copies of what is in place",
    ),
    &pass(
        &["postra-sink", "postra-machine-sink"],
        Form::Allocated,
        Transform(postra_sink::run),
        "Sink copies into the successor that needs them",
    ),
    &pass(&["shrink-wrap"], Form::Unframed, Transform(shrink_wrap::run), "Choose where prologue and epilogue go"),
    &PEI,
    &pass(&["none"], Form::Any, Nothing, "Read and print"),
    &pass(&["verify", "machineverifier"], Form::Any, Verify, "Check that the code is well formed"),
    &REACHING_DEFS,
    &pass(&["print<live-intervals>"], Form::WithoutPhis, Report(analyses::intervals), "Print live intervals"),
    &pass(&["print<machine-dom-tree>"], Form::Selected, Report(analyses::dominators), "Print the dominator tree"),
    &pass(
        &["print<machine-post-dom-tree>"],
        Form::Selected,
        Report(analyses::post_dominators),
        "Print the post-dominator tree",
    ),
    &pass(
        &["print<machine-cycles>", "print-machine-cycles"],
        Form::Selected,
        Report(analyses::cycles),
        "Print the nest of cycles",
    ),
    &pass(&["print<machine-block-freq>"], Form::Selected, Report(analyses::frequencies), "Print block frequencies"),
    &pass(&["dot-cfg", "dot-machine-cfg"], Form::Any, Report(dot::cfg), "Write the control-flow graph for Graphviz"),
    &pass(
        &["trigger-crash", "trigger-crash-function"],
        Form::Any,
        Report(|_, _| panic!("the fault was asked for")),
        "Fail as a fault in mirtool would, to test how that is reported",
    ),
];

pub fn knobs() -> impl Iterator<Item = &'static Knob> {
    [sink::KNOBS, phis::KNOBS, coalesce::KNOBS, greedy::KNOBS, shrink_wrap::KNOBS, crate::isa::KNOBS]
        .into_iter()
        .flatten()
        .copied()
}

impl Pass {
    pub fn name(&self) -> &'static str {
        self.names[0]
    }

    pub fn is(&self, other: &Pass) -> bool {
        self.name() == other.name()
    }

    /// The passes that this one runs first on `function`.
    pub fn prerequisites(&self, function: &Function) -> Vec<&'static Pass> {
        let is_ssa = function.flags.contains(FunctionFlags::SSA) || !function.flags.contains(FunctionFlags::NO_PHIS);
        let leaves_ssa = self.is(&GREEDY) && !function.vregs.is_empty() && (is_ssa || two_address::is_needed(function));
        if leaves_ssa { vec![&PHI_ELIM, &TWO_ADDRESS, &COALESCE] } else { Vec::new() }
    }

    /// Refuses the kinds of code that no transformation takes. None makes them either, so one look is enough.
    pub fn admit_kind(&self, function: &Function) -> Result<(), Problem> {
        let name = self.name();
        let refuse = |inst, message: String, help: &str| Err(function.problem_at(inst, message).help(help));
        let is_classless = |inst: Inst| {
            function
                .instr(inst)
                .regs()
                .filter_map(|operand| operand.reg.virt())
                .any(|reg| function.try_class(reg).is_none())
        };
        let has_classless = function.vregs.keys().any(|reg| function.try_class(reg).is_none());
        let is_generic = |inst: Inst| function.is(inst, Property::Generic) || has_classless && is_classless(inst);
        match function
            .all_insts()
            .find(|&inst| is_generic(inst) || function.instr(inst).flags.contains(InstFlags::BUNDLED))
        {
            Some(inst) if is_generic(inst) => refuse(
                inst,
                format!("{name} cannot take generic (GlobalISel) code"),
                "run llc's instruction-select first, or compile with -global-isel=0",
            ),
            Some(inst) => {
                refuse(inst, format!("{name} cannot take bundles"), "run `llc -run-pass=unpack-mi-bundles` first")
            }
            None => Ok(()),
        }
    }

    /// Says what to run first, if `function` is not in the form that the pass takes.
    pub fn admit(&self, function: &Function) -> Result<(), Problem> {
        let name = self.name();
        let find = |test: &dyn Fn(Inst) -> bool| function.all_insts().find(|&inst| test(inst));
        let refuse = |inst, message: String, help: &str| Err(function.problem_at(inst, message).help(help));
        let first_virtual = || {
            function
                .vregs
                .keys()
                .next()
                .and_then(|_| find(&|inst| function.instr(inst).regs().any(|operand| operand.reg.is_virtual())))
        };
        let prologue = || {
            let is_possible = self.takes == Form::Unframed && function.frame.is_callee_saved_info_valid;
            is_possible.then(|| find(&|inst| function.instr(inst).flags.contains(InstFlags::FRAME_SETUP))).flatten()
        };
        match self.takes {
            Form::Ssa if !function.flags.contains(FunctionFlags::SSA) => {
                let help = "run it before phi-elim and greedy, on the output of `llc -stop-before=machine-sink`; allocated code has postra-sink";
                Err(Problem::new(format!("{name} takes SSA form, which '{}' is not in", function.name))
                    .at(function.source)
                    .help(help))
            }
            Form::WithoutPhis => find(&|inst| function.instr(inst).is_phi())
                .map_or(Ok(()), |phi| refuse(phi, format!("{name} cannot take PHIs"), "run phi-elim first")),
            Form::Allocated | Form::Unframed => match (first_virtual(), prologue()) {
                (Some(inst), _) => refuse(inst, format!("{name} cannot take virtual registers"), "run greedy first"),
                (_, Some(inst)) => refuse(
                    inst,
                    format!("{name} cannot take a function that already has its prologue"),
                    "use the output of `llc -stop-before=shrink-wrap`",
                ),
                _ => Ok(()),
            },
            _ => Ok(()),
        }
    }
}
