//! `mirtool view`: one HTML page that needs no network. The page is fixed; each function is a piece of
//! JSON in it, which the page's script reads on demand and only ever shows as text.

mod listing;
mod ranges;

use super::SCHEMA_VERSION;
use super::explain::Narrator;
use super::history::History;
use super::rounds::Round;
use super::stats::{FunctionStats, rounded};
use crate::cost::{Cost, Purpose, frequencies, is_framed};
use crate::mir::VReg;
use base64::Engine;
use listing::{Listing, Texts};
use ranges::Ranges;
use schemars::JsonSchema;
use serde::Serialize;
use std::collections::BTreeMap;

/// What `mirtool view` shows.
#[derive(Serialize, JsonSchema)]
pub struct View {
    /// The version of this schema.
    pub version: u32,
    /// The costliest first.
    pub functions: Vec<FunctionView>,
}

#[derive(Serialize, JsonSchema)]
pub struct FunctionView {
    pub stats: FunctionStats,
    /// The distinct lines of code, which listings refer to by position.
    texts: Vec<String>,
    /// How often each block runs in one call, by its index.
    frequencies: Vec<f64>,
    /// The input, and the code after each pass.
    stages: Vec<Listing>,
    /// Each run of the allocator.
    rounds: Vec<Ranges>,
    values: Vec<ValueView>,
    /// For the name of each virtual register, the position of its value in `values`.
    registers: BTreeMap<String, usize>,
    frame: Vec<ObjectView>,
}

#[derive(Serialize, JsonSchema)]
struct ValueView {
    name: String,
    cost: f64,
    slot: Option<String>,
    /// The id of the costliest instruction that was added for it.
    hottest: Option<u32>,
    heading: String,
    /// Its story, as labelled lines.
    story: Vec<(&'static str, String)>,
}

#[derive(Serialize, JsonSchema)]
struct ObjectView {
    name: String,
    /// `local`, `spill`, `save`, or `outside` for what takes no room in this frame.
    purpose: &'static str,
    /// From the caller's stack pointer; null until the frame is laid out.
    offset: Option<i64>,
    size: u64,
    /// The register that it saves.
    saves: Option<String>,
}

fn frame(history: &History, is_laid_out: bool) -> Vec<ObjectView> {
    let function = history.output();
    let saves = crate::cost::Saves::new(function, history.backend);
    let describe = |(slot, object): (_, &crate::mir::FrameObject)| ObjectView {
        name: history.names.slot(function, slot),
        purpose: match saves.purpose(function, slot) {
            Some(Purpose::Local) => "local",
            Some(Purpose::Spill) => "spill",
            Some(Purpose::Save) => "save",
            None => "outside",
        },
        offset: (object.stack_id.is_none() && (object.is_fixed || is_laid_out)).then_some(object.offset),
        size: object.size,
        saves: saves.register_in(slot).map(|reg| history.physical(reg)),
    };
    let mut objects: Vec<ObjectView> = function.frame.objects.iter().map(describe).collect();
    objects.sort_by_key(|object| std::cmp::Reverse(object.offset));
    objects
}

impl FunctionView {
    pub fn new(history: &History, file: &str) -> Self {
        let rounds = Round::all(history);
        let function = history.output();
        let mut texts = Texts::default();
        let narrator = Narrator::new(history, &rounds);
        let functions =
            history.stages.iter().map(|stage| &stage.function).chain(rounds.iter().map(|round| round.after.function));
        let mut mentioned = cranelift_entity::EntitySet::<VReg>::new();
        for function in functions {
            let operands = function.all_insts().flat_map(|inst| function.instr(inst).regs());
            for reg in operands.filter_map(|operand| operand.reg.virt()) {
                mentioned.insert(reg);
            }
        }
        for &(piece, _) in rounds.iter().flat_map(|round| round.allocation.pieces.iter()) {
            mentioned.insert(piece);
        }
        let positions: indexmap::IndexSet<VReg> = mentioned.iter().map(|reg| narrator.value_of(reg)).collect();
        let position = |reg: VReg| positions.get_index_of(&narrator.value_of(reg)).unwrap_or(0);
        let value = |&reg: &VReg| {
            let story = narrator.story(reg);
            let hottest =
                rounds.iter().find_map(|round| round.hottest(round.values.get(&reg)?)).map(|inst| inst.as_u32());
            let heading = story.heading();
            let lines = story.lines(false);
            ValueView {
                name: story.register,
                cost: story.figures.cost,
                slot: story.slot,
                hottest,
                heading,
                story: lines,
            }
        };
        let frequency = frequencies(function);
        FunctionView {
            stats: FunctionStats::new(file, &function.name, Cost::of(function, history.backend)),
            frequencies: (0..function.block_count() as u32)
                .map(|block| rounded(frequency[crate::mir::Block::from_u32(block)]))
                .collect(),
            stages: Listing::of_stages(history, &mut texts),
            rounds: rounds.iter().map(|round| Ranges::new(history, round, &mut texts, &position)).collect(),
            values: positions.iter().map(value).collect(),
            registers: mentioned.iter().map(|reg| (history.names.own_reg(reg), position(reg))).collect(),
            frame: frame(history, is_framed(function, history.backend)),
            texts: texts.into_list(),
        }
    }

    /// Its element of the page. `is_packed` trades legibility of the file for a tenth of the size.
    pub fn embedded(&self, is_packed: bool) -> String {
        let json = script_json(self);
        if !is_packed {
            return format!("<script type=\"application/json\" class=\"function\">{json}</script>\n");
        }
        let packed =
            base64::prelude::BASE64_STANDARD.encode(miniz_oxide::deflate::compress_to_vec_zlib(json.as_bytes(), 2));
        format!("<script type=\"text/plain\" class=\"function\">{packed}</script>\n")
    }
}

/// JSON that cannot end the element that holds it.
fn script_json(data: &impl Serialize) -> String {
    serde_json::to_string(data).unwrap_or_default().replace('<', "\\u003c")
}

impl View {
    pub fn new(mut functions: Vec<FunctionView>) -> Self {
        functions.sort_by(|a, b| b.stats.figures.cost.total_cmp(&a.stats.figures.cost));
        View { version: SCHEMA_VERSION, functions }
    }
}

/// The page around the functions' elements, in pieces.
pub fn page(mut functions: Vec<(FunctionStats, String)>) -> Vec<String> {
    functions.sort_by(|(a, _), (b, _)| b.figures.cost.total_cmp(&a.figures.cost));
    let (index, elements): (Vec<_>, Vec<_>) = functions.into_iter().unzip();
    let head = include_str!("page.html").replace("/* page.css */", include_str!("page.css"));
    let index = format!("<script type=\"application/json\" id=\"index\">{}</script>\n", script_json(&index));
    let script = concat!(
        "<script>\n\"use strict\";\n",
        include_str!("gutter.js"),
        include_str!("page.js"),
        "</script>\n</body>\n</html>\n"
    );
    [head, index].into_iter().chain(elements).chain([script.into()]).collect()
}
