//! `mirtool query`: every reaching-definitions query for one register at one instruction.

use super::{Located, Status, arguments, files};
use crate::analysis::{Location, ReachingDefs};
use crate::mir::{Function, Problem};
use crate::pipeline::input::{Input, Loaded};
use crate::pipeline::table::REACHING_DEFS;
use crate::report::reaching::answers;
use crate::text::{write_instr, write_slot};
use clap::ArgMatches;
use serde_json::{Map, Value};
use std::path::Path;

pub fn run(matches: &ArgMatches) -> anyhow::Result<Status> {
    let source = files::read(arguments::path(matches, "input"))?;
    let choice = arguments::target(matches);
    let fields = Input::new(&source.text, &choice).and_then(|input| ask(&input, matches));
    let fields = fields.map_err(|problem| Located::new(problem, &source))?;
    let text = if arguments::wants_json(matches) {
        let object: Map<String, Value> =
            fields.into_iter().chain([("version", 1.into())]).map(|(name, value)| (name.to_owned(), value)).collect();
        format!("{:#}\n", Value::from(object))
    } else {
        fields.iter().map(|(name, value)| format!("{name:25}{}\n", plain(value))).collect()
    };
    files::write(Path::new("-"), &[text]).map(|()| Status::Done)
}

fn plain(value: &Value) -> String {
    match value {
        Value::Null => "none".into(),
        Value::String(text) => text.clone(),
        Value::Array(items) => format!("{{ {}}}", items.iter().map(|item| plain(item) + " ").collect::<String>()),
        other => other.to_string(),
    }
}

fn location(function: &Function, name: &str) -> Result<Location, Problem> {
    let is_called = |&slot: &_| {
        let mut text = String::new();
        write_slot(&mut text, function, slot);
        text == name || text.strip_prefix(name).is_some_and(|rest| rest.starts_with('.'))
    };
    let slot = || function.frame.objects.keys().find(is_called).map(Location::Slot);
    let found = function.machine.reg_named(name.trim_start_matches('$')).map(Location::Reg).or_else(slot);
    found.ok_or_else(|| {
        Problem::new(format!("'{name}' is neither a register nor a stack object of '{}'", function.name))
    })
}

fn ask(input: &Input, matches: &ArgMatches) -> Result<Vec<(&'static str, Value)>, Problem> {
    let word = |name| matches.get_one::<String>(name).map_or("", String::as_str);
    let number = input.number_of(word("function"))?;
    let Loaded { function, target, .. } = input.load(number)?;
    REACHING_DEFS.admit_kind(&function)?;
    REACHING_DEFS.admit(&function)?;
    let analysis = ReachingDefs::new(&function);
    let numbered = |&number: &u32| {
        let missing = || {
            Problem::new(format!("'{}' has no instruction {number}", function.name))
                .help("-passes='print<reaching-defs>' shows the numbers")
        };
        analysis.inst(number).ok_or_else(missing)
    };
    let inst = numbered(matches.get_one("at").unwrap_or(&0))?;
    let other = matches.get_one("other").map(numbered).transpose()?;
    let reserved = target.reserved(&function);
    let mut kept: Vec<_> = function.machine.regs().filter(|&reg| reserved.covers(function.machine, reg)).collect();
    if function.frame.is_callee_saved_info_valid {
        kept.extend(target.backend()?.callee_saved(&function)?);
    }
    let mut text = String::new();
    write_instr(&mut text, &function, &*target, function.instr(inst));
    Ok([("instruction", text.into())]
        .into_iter()
        .chain(answers(&function, &analysis, inst, location(&function, word("reg"))?, other, &kept))
        .collect())
}
