//! `mirtool stats`: the cost model's figures for each function. Its JSON is also what `compare` takes as a baseline.

use super::SCHEMA_VERSION;
use super::grid::{Grid, counted, number, printable};
use super::waves::WaveStats;
use crate::cost::{Call, Cost, FrameUse, Kind, Tallies, Tally};
use crate::target::Residency;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What `mirtool stats` reports.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Stats {
    /// The version of this schema.
    pub version: u32,
    /// The sum over all functions, each called once.
    pub total: Figures,
    /// The worst first.
    pub functions: Vec<FunctionStats>,
    /// Why each file or function that is left out could not be measured.
    #[serde(default)]
    pub skipped: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct FunctionStats {
    pub name: String,
    /// The file's name, or its path within the folder that was named.
    pub file: String,
    #[serde(flatten)]
    pub figures: Figures,
    /// How many allocatable registers the code names.
    pub registers: u64,
    pub frame: FrameStats,
    /// `llc` or `mirtool`, if the input was source code or IR.
    pub allocator: Option<String>,
    /// The cost under the other of the two, if that takes the function.
    pub other_allocator_cost: Option<f64>,
    /// On a GPU.
    pub waves: Option<WaveStats>,
    #[serde(skip)]
    pub calls: Vec<Call>,
    #[serde(skip)]
    pub(super) residency: Option<Residency>,
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Figures {
    /// The instructions plus the memory accesses that the six kinds below execute in one call.
    pub cost: f64,
    pub spills: Amount,
    pub reloads: Amount,
    /// Accesses to spill slots by instructions that do other work.
    pub folded: Amount,
    pub copies: Amount,
    /// Constants and addresses that are computed from no allocatable register.
    pub remats: Amount,
    /// Saves and restores of callee-saved registers.
    pub saves: Amount,
    /// All instructions that emit code.
    pub instructions: Amount,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
pub struct Amount {
    /// How many the code has.
    pub count: u64,
    /// How many run in one call, by the branch probabilities.
    pub runs: f64,
}

/// Sizes in bytes.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct FrameStats {
    pub size: u64,
    pub locals: u64,
    pub spills: u64,
    pub saves: u64,
    /// Outgoing arguments and padding; zero until the frame is laid out.
    pub other: u64,
    /// For each unit of `vscale`, beside `size`.
    #[serde(default)]
    pub scalable: u64,
    /// How far the prologue lowers SP, which `-fstack-usage` reports. Less than `size` where a red zone is used.
    #[serde(default)]
    pub allocated: u64,
    /// Whether the function has its prologue. If not, `saves` and `size` are estimates.
    pub laid_out: bool,
    /// Whether the frame also grows at run time.
    pub dynamic: bool,
    pub largest_local: Option<Local>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Local {
    /// Empty if it has none.
    pub name: String,
    pub size: u64,
}

/// Drops the digits that only show the order in which frequencies were added.
pub fn rounded(value: f64) -> f64 {
    format!("{value:.9e}").parse().unwrap_or(value)
}

impl From<Tally> for Amount {
    fn from(tally: Tally) -> Self {
        Amount { count: tally.count, runs: rounded(tally.runs) }
    }
}

impl From<Amount> for Tally {
    fn from(Amount { count, runs }: Amount) -> Self {
        Tally { count, runs }
    }
}

impl Figures {
    pub fn cost_text(&self) -> String {
        let present = Kind::ALL.into_iter().filter(|&kind| self.of(kind).count > 0);
        let part = |kind: Kind| {
            format!("{} {} ({} in the code)", kind.plural(), number(self.of(kind).runs), self.of(kind).count)
        };
        let parts: Vec<String> = present.map(part).collect();
        format!("{} a call{}{}", number(self.cost), if parts.is_empty() { "" } else { ": " }, parts.join(", "))
    }

    pub fn new(tallies: &Tallies, instructions: Tally) -> Self {
        let [spills, reloads, folded, copies, remats, saves] = Kind::ALL.map(|kind| tallies[kind].into());
        let cost = rounded(tallies.cost());
        let instructions = instructions.into();
        Figures { cost, spills, reloads, folded, copies, remats, saves, instructions }
    }

    /// For code that consists of `tallies` alone.
    pub fn of_added(tallies: &Tallies) -> Self {
        let mut instructions = Tally::default();
        for kind in Kind::ALL.into_iter().filter(|&kind| kind != Kind::Folded) {
            instructions += tallies[kind];
        }
        Figures::new(tallies, instructions)
    }

    pub fn of(&self, kind: Kind) -> Amount {
        [self.spills, self.reloads, self.folded, self.copies, self.remats, self.saves][kind as usize]
    }

    pub fn sum<'a>(functions: impl IntoIterator<Item = &'a FunctionStats>) -> Self {
        let mut tallies = Tallies::default();
        let mut instructions = Tally::default();
        for FunctionStats { figures, .. } in functions {
            for kind in Kind::ALL {
                tallies[kind] += figures.of(kind).into();
            }
            instructions += figures.instructions.into();
        }
        Figures::new(&tallies, instructions)
    }

    /// The cells under [`Kind::plural`]'s headings.
    pub fn cells(&self) -> [String; Kind::ALL.len()] {
        Kind::ALL.map(|kind| number(self.of(kind).runs))
    }
}

impl From<FrameUse> for FrameStats {
    fn from(frame: FrameUse) -> Self {
        let size = frame.size();
        let FrameUse { locals, spills, saves, other, scalable, allocated, is_laid_out, is_dynamic, largest_local } =
            frame;
        let largest_local = largest_local.map(|(name, size)| Local { name, size });
        FrameStats {
            size,
            locals,
            spills,
            saves,
            other,
            scalable,
            allocated,
            laid_out: is_laid_out,
            dynamic: is_dynamic,
            largest_local,
        }
    }
}

impl FrameStats {
    pub fn contents(&self) -> String {
        let largest = self.largest_local.as_ref().filter(|local| !local.name.is_empty());
        let largest = largest.map_or(String::new(), |local| format!(" ({} {})", local.name, local.size));
        let parts = [
            (self.locals, format!("locals{largest}")),
            (self.spills, "spills".into()),
            (self.saves, "saves".into()),
            (self.other, "other".into()),
            (self.scalable, "x vscale more".into()),
        ];
        let filled = parts.into_iter().filter(|&(bytes, _)| bytes > 0).map(|(bytes, what)| format!("{bytes} {what}"));
        filled.chain(self.dynamic.then(|| "dynamic".into())).collect::<Vec<_>>().join(", ")
    }
}

impl FunctionStats {
    pub fn new(file: &str, name: &str, cost: Cost) -> Self {
        let figures = Figures::new(&cost.tallies, cost.instructions);
        FunctionStats {
            name: name.into(),
            file: file.into(),
            figures,
            registers: cost.registers,
            frame: cost.frame.into(),
            allocator: None,
            other_allocator_cost: None,
            waves: cost.residency.as_ref().map(WaveStats::from),
            calls: cost.calls,
            residency: cost.residency,
        }
    }

    /// Whose allocation this is, and what the other's costs, to follow its cost in a sentence.
    pub fn rival_text(&self) -> String {
        let Some(allocator) = &self.allocator else { return String::new() };
        let other = if allocator == "llc" { "mirtool" } else { "llc" };
        match self.other_allocator_cost {
            Some(cost) => format!(" as {allocator} allocates it, and {} as {other} does", number(cost)),
            None => format!(" as {allocator} allocates it; {other} does not take it"),
        }
    }
}

/// The figure by which functions and settings are ranked. Lower is better.
#[derive(Clone, Copy, PartialEq)]
pub enum Metric {
    Cost,
    Runs(Kind),
    Instructions,
    Size,
    Frame,
    Registers,
    Vgprs,
    Sgprs,
    /// The waves that a SIMD is short of its most.
    Occupancy,
}

impl Metric {
    pub fn all() -> impl Iterator<Item = Metric> {
        let others = [Metric::Instructions, Metric::Size, Metric::Frame, Metric::Registers];
        [Metric::Cost].into_iter().chain(Kind::ALL.map(Metric::Runs)).chain(others).chain([
            Metric::Vgprs,
            Metric::Sgprs,
            Metric::Occupancy,
        ])
    }

    pub fn name(self) -> &'static str {
        match self {
            Metric::Cost => "cost",
            Metric::Runs(kind) => kind.plural(),
            Metric::Instructions => "instructions",
            Metric::Size => "size",
            Metric::Frame => "frame",
            Metric::Registers => "registers",
            Metric::Vgprs => "vgprs",
            Metric::Sgprs => "sgprs",
            Metric::Occupancy => "occupancy",
        }
    }

    pub fn is_of_waves(self) -> bool {
        matches!(self, Metric::Vgprs | Metric::Sgprs | Metric::Occupancy)
    }

    pub fn of(self, function: &FunctionStats) -> f64 {
        let of_waves = |figure: fn(&WaveStats) -> u32| function.waves.as_ref().map_or(0, figure).into();
        match self {
            Metric::Cost => function.figures.cost,
            Metric::Runs(kind) => function.figures.of(kind).runs,
            Metric::Instructions => function.figures.instructions.runs,
            Metric::Size => function.figures.instructions.count as f64,
            Metric::Frame => function.frame.size as f64,
            Metric::Registers => function.registers as f64,
            Metric::Vgprs => of_waves(|waves| waves.vgprs),
            Metric::Sgprs => of_waves(|waves| waves.sgprs),
            Metric::Occupancy => of_waves(|waves| waves.most_waves.saturating_sub(waves.occupancy)),
        }
    }

    /// The same whatever the order of `functions`.
    pub fn total<'a>(self, functions: impl IntoIterator<Item = &'a FunctionStats>) -> f64 {
        let mut values: Vec<f64> = functions.into_iter().map(|function| self.of(function)).collect();
        values.sort_by(f64::total_cmp);
        rounded(values.into_iter().fold(0.0, |sum, value| sum + value))
    }
}

/// How a table names a function: with its file, where there are several.
pub fn label(file: &str, name: &str, has_many_files: bool) -> String {
    if has_many_files { format!("{file}:{name}") } else { name.into() }
}

pub fn has_many_files(functions: &[FunctionStats]) -> bool {
    functions.iter().any(|function| function.file != functions[0].file)
}

impl Stats {
    pub fn new(mut functions: Vec<FunctionStats>, metric: Metric) -> Self {
        let total = Figures::sum(&functions);
        functions.sort_by(|a, b| metric.of(b).total_cmp(&metric.of(a)));
        Stats { version: SCHEMA_VERSION, total, functions, skipped: Vec::new() }
    }

    pub fn text(&self, top: usize) -> String {
        let headings = ["cost"].into_iter().chain(Kind::ALL.map(Kind::plural));
        let allocator = self.functions.iter().find_map(|each| each.allocator.as_deref());
        let rival = allocator.map(|allocator| if allocator == "llc" { "by mirtool" } else { "by llc" });
        let has_waves = self.functions.iter().any(|each| each.waves.is_some());
        let mut optional = Vec::from_iter(rival);
        if has_waves {
            optional.extend(["sgprs", "vgprs", "agprs", "waves"]);
        }
        let words = ["function", "frame holds, in bytes"];
        let mut grid = Grid::new(headings.chain(["regs", "frame"]).chain(optional.iter().copied()).chain(words), 2);
        let figures = |figures: &Figures| [number(figures.cost)].into_iter().chain(figures.cells());
        let has_many_files = has_many_files(&self.functions);
        for each in self.functions.iter().take(top) {
            let name = label(&each.file, &each.name, has_many_files);
            let mut cells: Vec<String> = figures(&each.figures).collect();
            cells.extend([each.registers.to_string(), each.frame.size.to_string()]);
            cells.extend(rival.map(|_| each.other_allocator_cost.map_or("-".into(), number)));
            if has_waves {
                let counts = each.waves.as_ref().map(|waves| [waves.sgprs, waves.vgprs, waves.agprs, waves.occupancy]);
                cells.extend(counts.unwrap_or_default().map(|count| count.to_string()));
            }
            grid.row(cells.into_iter().chain([name, each.frame.contents()]));
        }
        let mut cells: Vec<String> = figures(&self.total).collect();
        cells.extend([String::new(), number(Metric::Frame.total(&self.functions))]);
        cells.extend(optional.iter().map(|_| String::new()));
        grid.row(cells.into_iter().chain([format!("total of {}", counted(self.functions.len(), "function"))]));
        let heading = allocator.map_or(String::new(), |allocator| format!("The allocation is {allocator}'s.\n"));
        let skipped: String = self.skipped.iter().map(|reason| format!("Skipped {}\n", printable(reason))).collect();
        heading + &grid.render() + &skipped
    }
}
