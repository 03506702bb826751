//! The one table of passes: their names, what each takes, what runs for it, and which others it runs first.

use super::forms::{Form, admit_selected};
use crate::context::Context;
use crate::knobs::{Knob, Settings};
use crate::mir::{Function, FunctionFlags, Problem};
use crate::pass::out_of_ssa::{Analyses, coalesce, compares, constants, dead_code, load_pairs, phis, two_address};
use crate::pass::{cleanup, frame, greedy, postra_sink, shrink_wrap, sink, slot_coloring};
use crate::report::{analyses, dot, reaching};

/// With these two, a run that is one part of a longer pipeline is told of the other parts.
pub const FRAMES_FOLLOW: Knob =
    Knob::flag("frames-follow", false, "Allocate and shrink-wrap for mirtool's own pei, which comes in a later run");
pub const AFTER_SHRINK_WRAP: Knob = Knob::flag(
    "after-shrink-wrap",
    false,
    "Lay out frames as after mirtool's own shrink-wrap, which came in an earlier run",
);

#[derive(Clone, Copy)]
pub enum Action {
    Nothing,
    Verify,
    Report(Run),
    Transform(Run),
    /// A transformation that shares its analyses with its neighbours of the same kind.
    TransformSharing(RunSharing),
}

pub type Run = fn(&mut Function, &mut Context) -> Result<(), Problem>;
pub type RunSharing = fn(&mut Function, &mut Context, &mut Analyses) -> Result<(), Problem>;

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

/// Takes a trial allocation through the passes that usually follow, if mirtool is to make its frame.
fn add_frames(function: &mut Function, cx: &mut Context) -> Result<(), Problem> {
    if !cx.frames_follow {
        return Ok(());
    }
    postra_sink::run(function, cx)?;
    shrink_wrap::run(function, cx)?;
    function.frame.follows_shrink_wrap = true;
    function.frame.allows_separate_saves = shrink_wrap::allows_separate_saves(function, cx.backend, cx.settings);
    frame::run(function, cx)
}

use Action::{Nothing, Report, Transform, TransformSharing, Verify};

static DEAD_CODE: Pass = pass(
    &["dead-code"],
    Form::Selected,
    TransformSharing(dead_code::run),
    "Remove unreachable blocks, undefined values and unread results",
);
static SIMPLIFY_COMPARES: Pass = pass(
    &["simplify-compares"],
    Form::Ssa,
    TransformSharing(compares::run),
    "Drop unread results of comparisons, and needless tests",
);
static SPREAD_CONSTANTS: Pass = pass(
    &["spread-constants"],
    Form::Ssa,
    TransformSharing(constants::run),
    "Rematerialise constants in the colder blocks that use them",
);
static GATHER_LOAD_PAIRS: Pass = pass(
    &["gather-load-pairs"],
    Form::Ssa,
    TransformSharing(load_pairs::run),
    "Bring together loads that the target can pair",
);
static PHI_ELIM: Pass =
    pass(&["phi-elim", "phi-node-elimination"], Form::Selected, TransformSharing(phis::run), "Replace PHIs by copies");
static TWO_ADDRESS: Pass = pass(
    &["two-address", "twoaddressinstruction", "two-address-instruction"],
    Form::WithoutPhis,
    TransformSharing(two_address::run),
    "Give tied operands one register",
);
pub static COALESCE: Pass = pass(
    &["coalesce", "register-coalescer"],
    Form::WithoutPhis,
    TransformSharing(coalesce::run),
    "Join the two sides of copies",
);
pub static SINK: Pass = pass(
    &["sink", "machine-sink", "machine-sink<enable-sink-fold>"],
    Form::Ssa,
    Transform(sink::run),
    "Sink instructions to the blocks that need them",
);
pub static GREEDY: Pass = pass(
    &["greedy", "greedy<all>", "greedy<vgpr>"],
    Form::Selected,
    TransformSharing(|function, cx, analyses| {
        greedy::run(function, cx, analyses.take_intervals(), usize::MAX, add_frames)
    }),
    "Allocate registers, leaving SSA form first where needed",
);
static FIRST_ROUND: Pass = pass(
    &["greedy<first>", "greedy<sgpr>"],
    Form::Selected,
    TransformSharing(|function, cx, analyses| greedy::run(function, cx, analyses.take_intervals(), 1, add_frames)),
    "Run the first round of allocation alone, on a target that has several",
);
static TWO_ROUNDS: Pass = pass(
    &["greedy<second>", "greedy<wwm>"],
    Form::Selected,
    TransformSharing(|function, cx, analyses| greedy::run(function, cx, analyses.take_intervals(), 2, add_frames)),
    "Run the rounds of allocation up to the second",
);
pub static SHRINK_WRAP: Pass =
    pass(&["shrink-wrap"], Form::Unframed, Transform(shrink_wrap::run), "Choose where prologue and epilogue go");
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
    &DEAD_CODE,
    &SIMPLIFY_COMPARES,
    &SPREAD_CONSTANTS,
    &GATHER_LOAD_PAIRS,
    &PHI_ELIM,
    &TWO_ADDRESS,
    &COALESCE,
    &GREEDY,
    &FIRST_ROUND,
    &TWO_ROUNDS,
    &pass(&["virt-reg-rewriter<no-clear-vregs>"], Form::WithoutPhis, Nothing, "Accepted after a part of greedy"),
    &pass(
        &["stack-slot-coloring"],
        Form::WithoutPhis,
        Transform(slot_coloring::run),
        "Merge spill slots that are never live together; greedy does this for its own",
    ),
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
    &SHRINK_WRAP,
    &PEI,
    &pass(&["none"], Form::Any, Nothing, "Read and print"),
    &pass(
        &[
            "analysis",
            "livevars",
            "liveintervals",
            "slotindexes",
            "virtregmap",
            "machine-loops",
            "machinedomtree",
            "livestacks",
        ],
        Form::Any,
        Nothing,
        "Stands for livevars, liveintervals or require<...>; each pass computes what it needs",
    ),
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

/// What runs between `dead-code` and the pass that leaves SSA form, each with the knob that turns it off there.
static OPTIONAL_PREPARATIONS: [(&Pass, &Knob); 3] = [
    (&SIMPLIFY_COMPARES, &compares::ENABLE),
    (&SPREAD_CONSTANTS, &constants::ENABLE),
    (&GATHER_LOAD_PAIRS, &load_pairs::ENABLE),
];

const PREPARATION_KNOBS: &[&Knob] = &[&constants::ENABLE, &load_pairs::ENABLE, &compares::ENABLE];
const PIPELINE_KNOBS: &[&Knob] = &[&FRAMES_FOLLOW, &AFTER_SHRINK_WRAP];

pub fn knobs() -> impl Iterator<Item = &'static Knob> {
    [
        sink::KNOBS,
        phis::KNOBS,
        PREPARATION_KNOBS,
        coalesce::KNOBS,
        greedy::KNOBS,
        &[&crate::regalloc::NO_SLOT_SHARING],
        shrink_wrap::KNOBS,
        PIPELINE_KNOBS,
        crate::isa::KNOBS,
    ]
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

    /// Refuses generic code. No pass makes it, so one look is enough.
    pub fn admit_kind(&self, function: &Function) -> Result<(), Problem> {
        admit_selected(self.name(), function)
    }

    /// Says what to run first, if `function` is not in the form that the pass takes.
    pub fn admit(&self, function: &Function) -> Result<(), Problem> {
        self.takes.admit(self.name(), function)
    }

    pub fn transforms(&self) -> bool {
        matches!(self.action, Transform(_) | TransformSharing(_))
    }

    /// Whether this is one of the passes that ready a function for leaving SSA form.
    pub fn is_preparation(&self) -> bool {
        self.is(&DEAD_CODE) || OPTIONAL_PREPARATIONS.iter().any(|(pass, _)| self.is(pass))
    }

    /// The passes that run on `function` before this one. They may have prerequisites of their own.
    pub fn prerequisites(&self, function: &Function, settings: &Settings) -> Vec<&'static Pass> {
        let is_ssa = function.flags.contains(FunctionFlags::SSA);
        let mut passes = Vec::new();
        let allocates = [&GREEDY, &FIRST_ROUND, &TWO_ROUNDS].iter().any(|pass| self.is(pass));
        if allocates && !function.vregs.is_empty() {
            let may_have_phis = !function.flags.contains(FunctionFlags::NO_PHIS);
            if is_ssa || may_have_phis || two_address::is_needed(function) {
                passes.extend([&PHI_ELIM, &TWO_ADDRESS, &COALESCE]);
            }
        } else if self.is(&PHI_ELIM) || self.is(&TWO_ADDRESS) && is_ssa {
            passes.push(&DEAD_CODE);
            for (pass, knob) in OPTIONAL_PREPARATIONS {
                if is_ssa && settings.flag(knob) {
                    passes.push(pass);
                }
            }
        }
        passes
    }
}
