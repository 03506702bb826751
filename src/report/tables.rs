//! The tables of `-stats`, `-stats-json` and `-time-passes`, in llc's layout.

use crate::context::Counter;
use std::collections::BTreeMap;
use std::fmt::Write;
use std::time::Duration;

pub type Statistics = BTreeMap<&'static Counter, u64>;

fn banner(title: &str) -> String {
    let rule = format!("==={}===", "-".repeat(73));
    format!("{rule}\n{}\n{rule}\n\n", format!("{title:^79}").trim_end())
}

pub fn statistics(counts: &Statistics) -> String {
    let digits = counts.values().map(|count| count.to_string().len()).max().unwrap_or(0);
    let letters = counts.keys().map(|counter| counter.topic.len()).max().unwrap_or(0);
    let mut table = banner("... Statistics Collected ...");
    for (Counter { topic, name, description }, count) in counts {
        _ = writeln!(table, "{count:digits$} {topic:letters$} - {description} ({name})");
    }
    table
}

pub fn statistics_json(counts: &Statistics) -> String {
    let fields: BTreeMap<String, u64> =
        counts.iter().map(|(counter, &count)| (format!("{}.{}", counter.topic, counter.name), count)).collect();
    format!("{:#}\n", serde_json::json!(fields))
}

/// Times are summed over functions, so with several threads they exceed the time that passed.
pub fn timings(steps: &[(&str, Duration)]) -> String {
    let total: Duration = steps.iter().map(|&(_, time)| time).sum();
    let mut table = banner("Pass execution timing report");
    for &(name, time) in steps.iter().chain(&[("Total", total)]) {
        _ = writeln!(
            table,
            "  {:8.4} s ({:5.1}%)  {name}",
            time.as_secs_f64(),
            100.0 * time.as_secs_f64() / total.as_secs_f64().max(1e-9)
        );
    }
    table
}
