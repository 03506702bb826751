//! The story of one value, put together from the allocator's records.

use super::instruction::{InstructionStory, Movements};
use super::obstacles::{Blocker, blockers, weight};
use crate::analysis::LiveRange;
use crate::context::decisions::{RangeEvent, Step};
use crate::mir::{Block, Function, Problem, VReg};
use crate::report::history::{History, Site, Stage};
use crate::report::naming::{Name, RegisterNames};
use crate::report::pressure::Bank;
use crate::report::rounds::{Round, Value};
use crate::report::stats::{Figures, rounded};
use crate::text::write_slot;
use rustc_hash::{FxHashMap, FxHashSet};
use schemars::JsonSchema;
use serde::Serialize;

#[derive(Default, Serialize, JsonSchema)]
pub struct Story {
    pub function: String,
    pub register: String,
    pub class: &'static str,
    /// The other registers of the input that the coalescer joined with it.
    pub joined: Vec<String>,
    /// The source variables that it holds, where there is debug information.
    pub variables: Vec<String>,
    /// What makes it, if it has no variable.
    pub made_by: Option<String>,
    /// Its first definition in the input, and what sinking made of that.
    pub definition: Option<InstructionStory>,
    /// Whether any piece of it left the registers.
    pub spilled: bool,
    /// Its stack slot, which it may share. Null if it is recomputed instead.
    pub slot: Option<String>,
    /// That slot's name in the MIR that the passes print, which differs if the input's numbers have gaps.
    pub printed_slot: Option<String>,
    /// The code that the allocator added for it.
    pub figures: Figures,
    /// The costliest instruction of that code.
    pub hottest: Option<Hottest>,
    /// The highest pressure while it is live.
    pub peak: Option<Peak>,
    /// The allocator's steps, in order. Empty if the register was gone before allocation.
    pub steps: Vec<StoryStep>,
    /// The pieces that ended in registers, the longest first.
    pub pieces: Vec<Piece>,
}

#[derive(Serialize, JsonSchema)]
pub struct Hottest {
    #[serde(flatten)]
    pub site: Site,
    /// How often it runs in one call.
    pub runs: f64,
}

#[derive(Serialize, JsonSchema)]
pub struct Peak {
    /// The roomiest class of the registers that compete.
    pub bank: &'static str,
    /// How many registers the live values would need.
    pub demand: u32,
    pub limit: usize,
    /// The instruction after which that is so; null in an empty block.
    pub site: Option<Site>,
}

#[derive(Serialize, JsonSchema)]
pub struct StoryStep {
    pub piece: String,
    /// What spilling the piece would cost, for its length; null if it cannot be spilled.
    pub weight: Option<f64>,
    /// Whether the piece is the value itself, or leads to its costliest spill.
    pub main: bool,
    #[serde(flatten)]
    pub action: Action,
}

#[derive(Serialize, JsonSchema)]
#[serde(tag = "action", rename_all = "kebab-case")]
pub enum Action {
    Takes {
        register: String,
    },
    /// It moves to another free register: to make room, or so that a copy vanishes.
    Moves {
        register: String,
    },
    Evicted {
        register: String,
        by: String,
        by_weight: Option<f64>,
    },
    /// What stands in the way of each register of its class. The remedy is the next step.
    Blocked {
        registers: Vec<Blocker>,
    },
    /// It goes to the back of the queue.
    Waits,
    Split {
        how: String,
        into: Vec<String>,
    },
    Spilled,
    /// A search stopped at this limit.
    Limit {
        limit: &'static str,
    },
}

#[derive(Serialize, JsonSchema)]
pub struct Piece {
    pub name: String,
    pub register: String,
    /// It only carries the value between one instruction and a reload, spill or recomputation.
    pub short: bool,
    /// Where it is live, the hottest first.
    pub blocks: Vec<String>,
}

/// Tells the stories of one function.
pub struct Narrator<'h> {
    history: &'h History<'h>,
    rounds: &'h [Round<'h>],
    pub(super) movements: Movements<'h>,
    leaders: FxHashMap<VReg, VReg>,
    members: FxHashMap<VReg, Vec<VReg>>,
    /// In the input.
    names: RegisterNames<'h>,
}

/// The pieces from the value itself down to its costliest spill.
fn main_line(reg: VReg, value: &Value) -> FxHashSet<VReg> {
    let mut parents = FxHashMap::default();
    for event in &value.events {
        if let Step::Split { pieces, .. } = &event.step {
            parents.extend(pieces.iter().map(|&piece| (piece, event.reg)));
        }
    }
    let spills = value.events.iter().rev().filter(|event| matches!(event.step, Step::Spilled));
    let costliest = spills.max_by(|a, b| a.runs.total_cmp(&b.runs)).map(|event| event.reg);
    std::iter::successors(costliest, |piece| parents.get(piece).copied()).take(parents.len() + 1).chain([reg]).collect()
}

impl<'h> Narrator<'h> {
    pub fn new(history: &'h History, rounds: &'h [Round]) -> Self {
        let joins = || history.stages.iter().flat_map(Stage::joins);
        let mut members = FxHashMap::<_, Vec<_>>::default();
        for (member, leader) in joins() {
            members.entry(leader).or_default().push(member);
        }
        let movements = Movements::new(history);
        Narrator {
            history,
            rounds,
            movements,
            leaders: joins().collect(),
            members,
            names: RegisterNames::new(history, history.input()),
        }
    }

    /// The register that the allocator knew `reg` by.
    pub fn value_of(&self, reg: VReg) -> VReg {
        let leader = self.leaders.get(&reg).copied().unwrap_or(reg);
        self.rounds.iter().fold(leader, |reg, round| round.original(reg))
    }

    /// The register called `name`, or the values in the spill slot of that name.
    pub fn called(&self, name: &str) -> Result<Vec<VReg>, Problem> {
        let history = self.history;
        let name = format!("%{}", name.trim_start_matches('%'));
        let functions = history
            .stages
            .iter()
            .map(|stage| &stage.function)
            .chain(self.rounds.iter().map(|round| round.after.function));
        let mut regs =
            (0..functions.map(|function| function.vregs.len() as u32).max().unwrap_or(0)).map(VReg::from_u32);
        if let Some(reg) = regs.find(|&reg| history.names.own_reg(reg) == name) {
            return Ok(vec![if history.input().vregs.is_valid(reg) { reg } else { self.value_of(reg) }]);
        }
        let holders = |round: &'h Round| {
            let is_there =
                |value: &Value| value.slot.is_some_and(|slot| history.names.slot(round.after.function, slot) == name);
            round.values.iter().filter(|(_, value)| is_there(value)).map(|(&reg, _)| reg).collect::<Vec<_>>()
        };
        Some(self.rounds.iter().flat_map(holders).collect::<Vec<_>>()).filter(|found| !found.is_empty()).ok_or_else(|| {
            Problem::new(format!("'{}' has no virtual register or spill slot {name}", history.input().name))
                .help("name a virtual register as the input does, such as %12; without --reg, the costliest spills are listed")
        })
    }

    pub fn peaks(&self) -> Vec<Peak> {
        let of_round =
            |round: &'h Round| round.pressure.banks.iter().filter_map(move |bank| self.peak(round, bank, None));
        self.rounds.iter().flat_map(of_round).collect()
    }

    fn peak(&self, round: &Round, bank: &Bank, range: Option<&LiveRange>) -> Option<Peak> {
        let position = bank.peak(range)?;
        let function = round.before.function;
        let (block, inst) = round.before.rows[position];
        let site = inst.or(function.first(block)).map(|inst| self.history.site(function, inst));
        Some(Peak { bank: bank.name, demand: bank.demand[position], limit: bank.limit, site })
    }

    /// The story of the value that `reg` is part of.
    pub fn story(&self, reg: VReg) -> Story {
        let history = self.history;
        let input = self.history.input();
        let leader = self.value_of(reg);
        let mut group: Vec<VReg> = self.members.get(&leader).into_iter().flatten().copied().chain([leader]).collect();
        group.retain(|&member| input.vregs.is_valid(member));
        let register = history.names.reg(reg);
        group.sort_by_cached_key(|&member| (history.names.reg(member) != register, member));
        let definition =
            |&member: &VReg| self.names.def_use[member].iter().copied().find(|&inst| input.instr(inst).writes(member));
        let Name { variables, made_by } = self.names.of(&group);
        let mut story = Story {
            function: input.name.clone(),
            register,
            class: group
                .first()
                .and_then(|&first| input.try_class(first))
                .map_or("", |class| input.machine.class_name(class)),
            joined: group.iter().skip(1).map(|&member| history.names.reg(member)).collect(),
            variables,
            made_by,
            definition: group.iter().find_map(definition).map(|inst| self.movements.story(inst)),
            ..Story::default()
        };
        if let Some((round, value)) = self.allocation_of(leader) {
            self.add_allocation(&mut story, round, leader, value);
        }
        story
    }

    /// Where in the source the code that was added for `reg` stands.
    pub fn sources(&self, reg: VReg) -> impl Iterator<Item = String> {
        self.allocation_of(self.value_of(reg)).into_iter().flat_map(|(round, value)| {
            value.added.iter().filter_map(|&(inst, _)| self.history.site(round.after.function, inst).source)
        })
    }

    fn allocation_of(&self, leader: VReg) -> Option<(&'h Round<'h>, &'h Value<'h>)> {
        self.rounds.iter().find_map(|round| Some((round, round.values.get(&leader)?)))
    }

    fn add_allocation(&self, story: &mut Story, round: &Round, reg: VReg, value: &Value) {
        let history = self.history;
        let function = round.after.function;
        let class = value.events.first().map_or(function.class(reg), |event| event.class);
        let bank = round.pressure.bank_of(function.machine, class).map(|bank| &round.pressure.banks[bank]);
        let main = main_line(reg, value);
        let name = |piece: VReg| if piece == reg { story.register.clone() } else { history.names.reg(piece) };
        let step = |event: &&RangeEvent| StoryStep {
            piece: name(event.reg),
            weight: weight(event.weight),
            main: main.contains(&event.reg),
            action: self.action(round, event),
        };
        let steps = value.events.iter().map(step).collect();
        story.pieces = self.pieces(round, reg, value, name);
        story.steps = steps;
        story.class = function.machine.class_name(class);
        story.spilled = value.is_spilled();
        story.slot = value.slot.map(|slot| history.names.slot(function, slot));
        story.printed_slot = value.slot.map(|slot| {
            let mut name = String::new();
            write_slot(&mut name, function, slot);
            name
        });
        story.figures = Figures::of_added(&value.tallies);
        story.hottest = round
            .hottest(value)
            .map(|inst| Hottest { site: history.site(function, inst), runs: rounded(round.runs(inst)) });
        story.peak = bank
            .zip(round.before.intervals.get(&reg))
            .and_then(|(bank, interval)| self.peak(round, bank, Some(&interval.whole)));
    }

    fn action(&self, round: &Round, event: &RangeEvent) -> Action {
        let history = self.history;
        let names = &self.history.names;
        match &event.step {
            Step::Takes(reg) => Action::Takes { register: history.physical(*reg) },
            Step::Recoloured(reg) | Step::Shifted(reg) => Action::Moves { register: history.physical(*reg) },
            Step::Evicted { from, by, weight: theirs } => Action::Evicted {
                register: history.physical(*from),
                by: names.reg(round.original(*by)),
                by_weight: weight(*theirs),
            },
            Step::Blocked(obstacles) => {
                Action::Blocked { registers: blockers(history, round, obstacles, event.weight) }
            }
            Step::Waits => Action::Waits,
            Step::Split { kind, pieces } => {
                Action::Split { how: kind.to_string(), into: pieces.iter().map(|&piece| names.reg(piece)).collect() }
            }
            Step::Spilled => Action::Spilled,
            Step::HitLimit(limit) => Action::Limit { limit },
        }
    }

    fn pieces(&self, round: &Round, reg: VReg, value: &Value, name: impl Fn(VReg) -> String) -> Vec<Piece> {
        let range = |piece: VReg| &round.after.intervals[&piece].whole;
        let is_short = |piece: VReg| {
            piece != reg && value.is_spilled() && range(piece).size() <= 2.0 && range(piece).segments.len() <= 2
        };
        let mut placed = value.placed.clone();
        placed.sort_by(|a, b| range(b.0).size().total_cmp(&range(a.0).size()));
        let describe = |(piece, home)| {
            let mut blocks = live_blocks(round.after.function, &round.after.numbering, range(piece));
            blocks.sort_by(|&a, &b| round.frequency[b].total_cmp(&round.frequency[a]));
            let blocks = blocks.into_iter().map(|block| self.history.block(block)).collect();
            Piece { name: name(piece), register: self.history.physical(home), short: is_short(piece), blocks }
        };
        placed.into_iter().map(describe).collect()
    }
}

fn live_blocks(function: &Function, numbering: &crate::analysis::Numbering, range: &LiveRange) -> Vec<Block> {
    let mut blocks = Vec::new();
    for segment in &range.segments {
        let onwards =
            std::iter::successors(Some(numbering.block_at(segment.start)), |&block| function.next_block(block));
        blocks.extend(onwards.take_while(|&block| numbering.span(block).start < segment.end));
    }
    blocks.dedup();
    blocks
}
