//! The manual's page on targets: its introduction, and then the tables of dependencies that the passes go by.

use crate::isa::{DEPENDENCY_TABLES, Dependency, Kind, Sign, Treatment};
use crate::target::Stage;

pub fn render() -> String {
    let mut page = include_str!("target_page.md").to_owned();
    for (title, table) in DEPENDENCY_TABLES {
        page += &format!("\n### {title}\n\n| Kind | What | mirtool | Notes |\n|---|---|---|---|\n");
        for entry in table {
            let cells = [kind(entry), &what(entry), &treatment(entry), &capitalised(entry.note)];
            page += &format!("| {} |\n", cells.join(" | "));
        }
    }
    page
}

fn kind(entry: &Dependency) -> &'static str {
    match entry.kind {
        Kind::Attribute => "attribute",
        Kind::ModuleFlag => "module flag",
        Kind::Convention => "convention",
        Kind::Feature => "feature",
        Kind::Triple => "triple",
        Kind::Pass => "pass",
        Kind::Code => "code",
    }
}

fn listed<'a>(names: impl Iterator<Item = &'a str>) -> String {
    names.map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
}

fn what(entry: &Dependency) -> String {
    let names = listed(entry.names());
    let case = entry.case.trim_end_matches(',');
    match entry.treatment {
        Treatment::Refused(_, Sign::ValueOtherThan(known)) => {
            format!("{names} other than {}", listed(known.iter().copied()))
        }
        _ if names.is_empty() => capitalised(case),
        _ if case.is_empty() => names,
        _ => format!("{names}: {case}"),
    }
}

fn treatment(entry: &Dependency) -> String {
    let passes = |stage: &Stage| match stage {
        Stage::Allocation | Stage::Allocated => "`greedy`",
        Stage::Frames => "`pei`",
        Stage::FirstRound => "`greedy<first>`",
        Stage::AllocationWithFrames => "`greedy` with `pei` after it",
    };
    match entry.treatment {
        Treatment::Honoured => "honoured".into(),
        Treatment::WithoutBearing => "no bearing".into(),
        Treatment::Warned(..) => "**warns**".into(),
        Treatment::Refused(stages, _) => {
            format!("**refused** by {}", stages.iter().map(passes).collect::<Vec<_>>().join(" and "))
        }
    }
}

/// Notes also serve as the help of messages, which starts in lower case.
fn capitalised(text: &str) -> String {
    if text.starts_with("llc") || text.starts_with("mirtool") || text.starts_with("eh_") || !text.is_char_boundary(1) {
        return text.to_owned();
    }
    text[..1].to_uppercase() + &text[1..]
}
