//! Tuning options. A knob is declared once, beside its pass or target; its flag and its help come from there.

use std::collections::BTreeMap;

#[derive(Clone, Copy)]
pub enum KnobKind {
    Flag,
    Number,
    /// One of these words, kept as its position.
    Choice(&'static [&'static str]),
}

pub struct Knob {
    pub name: &'static str,
    pub kind: KnobKind,
    pub default: u64,
    pub help: &'static str,
}

impl Knob {
    pub const fn flag(name: &'static str, default: bool, help: &'static str) -> Self {
        Knob { name, kind: KnobKind::Flag, default: default as u64, help }
    }

    pub const fn number(name: &'static str, default: u64, help: &'static str) -> Self {
        Knob { name, kind: KnobKind::Number, default, help }
    }

    pub fn parse(&self, text: &str) -> Result<u64, String> {
        match self.kind {
            KnobKind::Flag => match text {
                "true" | "True" | "TRUE" | "1" => Ok(1),
                "false" | "False" | "FALSE" | "0" => Ok(0),
                _ => Err("expected true, false, 1 or 0".into()),
            },
            KnobKind::Number => {
                text.parse::<u32>().map(u64::from).map_err(|_| "expected a whole number below 2^32".into())
            }
            KnobKind::Choice(words) => words
                .iter()
                .position(|&word| word == text)
                .map(|at| at as u64)
                .ok_or_else(|| format!("expected one of {}", words.join(", "))),
        }
    }

    pub fn show(&self, value: u64) -> String {
        match self.kind {
            KnobKind::Flag => (value != 0).to_string(),
            KnobKind::Number => value.to_string(),
            KnobKind::Choice(words) => words[value as usize].to_owned(),
        }
    }
}

/// The knobs that were given a value.
#[derive(Clone, Default)]
pub struct Settings(BTreeMap<&'static str, u64>);

impl Settings {
    pub fn set(&mut self, knob: &Knob, value: u64) {
        self.0.insert(knob.name, value);
    }

    pub fn given(&self, knob: &Knob) -> Option<u64> {
        self.0.get(knob.name).copied()
    }

    pub fn number(&self, knob: &Knob) -> u64 {
        self.given(knob).unwrap_or(knob.default)
    }

    pub fn flag(&self, knob: &Knob) -> bool {
        self.number(knob) != 0
    }
}
