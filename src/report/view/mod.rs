//! `mirtool view`: one HTML page that needs no network. The page is fixed; each function is a piece of
//! JSON in it, which the page's script reads on demand and only ever shows as text.

mod frame;
mod listing;
mod places;
mod ranges;
mod values;

use super::SCHEMA_VERSION;
use super::allocated::{Allocated, Earlier};
use super::history::History;
use super::rounds::Round;
use super::stats::{FunctionStats, rounded};
use super::survey::{LoopCost, loop_costs};
use crate::cost::Cost;
use crate::mir::{Block, Function};
use base64::Engine;
use frame::ObjectView;
use listing::{Listing, Texts};
use places::{Places, Quote};
use ranges::Ranges;
use schemars::JsonSchema;
use serde::Serialize;
use std::collections::BTreeMap;
use values::{Catalogue, Links, ValueView};

/// What `mirtool view` shows.
#[derive(Serialize, JsonSchema)]
pub struct View {
    /// The version of this schema.
    pub version: u32,
    /// The costliest first.
    pub functions: Vec<FunctionView>,
    /// Why each function that is left out could not be shown.
    pub skipped: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct FunctionView {
    pub stats: FunctionStats,
    /// The distinct lines of code, which listings refer to by position.
    texts: Vec<String>,
    /// The distinct lists of the physical registers and slots in a line, each with the position of its value.
    links: Vec<Links>,
    #[serde(flatten)]
    places: Places,
    /// The costliest first.
    loops: Vec<LoopCost>,
    /// How often each block runs in one call, by its index.
    frequencies: Vec<f64>,
    /// The input, and the code after each pass.
    stages: Vec<Listing>,
    /// Each run of the allocator, or the allocation that the input has.
    rounds: Vec<Ranges>,
    values: Vec<ValueView>,
    /// For the name of each virtual register, the position of its value in `values`.
    registers: BTreeMap<String, usize>,
    frame: Vec<ObjectView>,
}

impl FunctionView {
    /// For allocated input, `earlier` is the same function from before allocation.
    pub fn new(history: &History, earlier: Option<&History>, file: &str, quote: Quote) -> Self {
        let function = history.output();
        let rounds = Round::all(history);
        let earlier = earlier.and_then(|earlier| Earlier::new(earlier, function).ok());
        let origins_in = |function: &Function| {
            earlier.as_ref().map_or_else(|| values::origins(function, &rounds), |earlier| earlier.origins.clone())
        };
        let finished = match &earlier {
            Some(earlier) => Allocated::new(history, Some(earlier)),
            None => Allocated::with_origins(history, function, &origins_in(function)),
        };
        let mut catalogue = Catalogue::new(history, &rounds);
        let positions = catalogue.admit(&finished);
        let mut texts = Texts::default();
        let mut rows_of = |function: &Function, is_joined: bool| {
            let origins = origins_in(function);
            let allocated = Allocated::with_origins(history, function, &origins);
            let positions = catalogue.admit(&allocated);
            texts.rows_of(history, function, catalogue.links(&allocated, &origins, &positions), is_joined)
        };
        let stages = Listing::of_stages(history, &mut rows_of);
        let listings: Vec<Listing> =
            rounds.iter().map(|round| Listing::plain(&rows_of(round.after.function, true))).collect();
        let ranges = if rounds.is_empty() {
            vec![Ranges::of_allocated(Listing::plain(&rows_of(function, true)), &finished, &positions)]
        } else {
            let position = |reg| catalogue.of_register(reg).unwrap_or(0);
            rounds
                .iter()
                .zip(listings)
                .map(|(round, listing)| Ranges::new(listing, history, round, &position))
                .collect()
        };
        let blocks = (0..function.block_count() as u32).map(Block::from_u32);
        FunctionView {
            stats: FunctionStats::new(file, &function.name, Cost::of(function, history.backend)),
            texts: texts.lines.into_iter().collect(),
            links: texts.links.into_iter().collect(),
            places: Places::new(history, quote),
            loops: loop_costs(&finished),
            frequencies: blocks.map(|block| rounded(finished.frequency[block])).collect(),
            stages,
            rounds: ranges,
            values: catalogue.values,
            registers: catalogue.registers,
            frame: frame::objects(&finished, &positions),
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
    pub fn new(mut functions: Vec<FunctionView>, skipped: Vec<String>) -> Self {
        functions.sort_by(|a, b| b.stats.figures.cost.total_cmp(&a.stats.figures.cost));
        View { version: SCHEMA_VERSION, functions, skipped }
    }
}

/// The page around the functions' elements, in pieces.
pub fn page(mut functions: Vec<(FunctionStats, String)>, skipped: &[String]) -> Vec<String> {
    functions.sort_by(|(a, _), (b, _)| b.figures.cost.total_cmp(&a.figures.cost));
    let (index, elements): (Vec<_>, Vec<_>) = functions.into_iter().unzip();
    let head = include_str!("page.html").replace("/* page.css */", include_str!("page.css"));
    let index = format!("<script type=\"application/json\" id=\"index\">{}</script>\n", script_json(&index));
    let skipped = format!("<script type=\"application/json\" id=\"left-out\">{}</script>\n", script_json(&skipped));
    let script = concat!(
        "<script>\n\"use strict\";\n",
        include_str!("elements.js"),
        include_str!("gutter.js"),
        include_str!("sheet.js"),
        include_str!("panels.js"),
        include_str!("page.js"),
        "</script>\n</body>\n</html>\n"
    );
    [head, index, skipped].into_iter().chain(elements).chain([script.into()]).collect()
}
