//! The reports, held against each other and against the MIR that the passes print. Nothing here depends on
//! which allocation is chosen.

#[path = "random/generator.rs"]
#[allow(dead_code)]
mod generator;

use serde_json::Value;
use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::{Command, Output};
use tempfile::TempDir;

const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/testdata/sample.mir");
const TIGHT: &str = "-stress-regalloc=6";

/// A folder in which commands run. It starts with `in.mir`.
struct Desk(TempDir);

impl Desk {
    fn with(input: &str) -> Self {
        let desk = Desk(tempfile::tempdir().unwrap());
        desk.write("in.mir", input);
        desk
    }

    fn with_sample() -> Self {
        Desk::with(&fs::read_to_string(SAMPLE).unwrap())
    }

    /// For each target, random functions and the option that names it.
    fn random() -> impl Iterator<Item = (Self, String)> {
        generator::DIALECTS.iter().map(|dialect| {
            let functions: String =
                (0..25).map(|seed| format!("---\n{}", generator::function(dialect, seed))).collect();
            (Desk::with(&functions), format!("in.mir -mtriple={} {TIGHT}", dialect.triple))
        })
    }

    fn write(&self, name: &str, text: &str) {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    fn attempt(&self, command: &str) -> Output {
        Command::new(env!("CARGO_BIN_EXE_mirtool")).args(command.split(' ')).current_dir(&self.0).output().unwrap()
    }

    #[track_caller]
    fn exits(&self, status: i32, command: &str) -> String {
        let output = self.attempt(command);
        let [text, errors] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(output.status.code(), Some(status), "{command}\n{errors}{text}");
        if status == 0 { text } else { text + &errors }
    }

    #[track_caller]
    fn run(&self, command: &str) -> String {
        self.exits(0, command)
    }

    #[track_caller]
    fn json(&self, command: &str) -> Value {
        let report: Value = serde_json::from_str(&self.run(&format!("{command} --format=json"))).unwrap();
        assert_eq!(report["version"], 1);
        report
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

#[test]
fn the_stories_account_for_every_access_to_a_spill_slot() {
    for (desk, input) in Desk::random() {
        let total = desk.json(&format!("stats {input} -passes=greedy"));
        let stories = desk.json(&format!("explain {input} -passes=greedy -top=0"));
        assert!(number(&total["total"]["reloads"]["count"]) > 20.0, "{input}");
        for (kind, figure) in
            ["spills", "reloads", "folded"].into_iter().flat_map(|kind| [(kind, "count"), (kind, "runs")])
        {
            let told: f64 = list(&stories["values"]).iter().map(|story| number(&story["figures"][kind][figure])).sum();
            let counted = number(&total["total"][kind][figure]);
            assert!((told - counted).abs() <= counted * 1e-6, "{input}: {kind} {figure}: {told} against {counted}");
        }
    }
}

#[test]
fn a_story_names_a_slot_that_the_output_uses() {
    let desk = Desk::with_sample();
    let code = desk.run(&format!("-passes=sink,greedy in.mir {TIGHT}"));
    let stories = desk.json(&format!("explain in.mir -passes=sink,greedy -top=0 {TIGHT}"));
    let mut told = BTreeMap::<_, f64>::new();
    for story in list(&stories["values"]).iter().filter(|story| story["slot"].is_string()) {
        let key = (story["function"].as_str().unwrap(), story["printed_slot"].as_str().unwrap());
        *told.entry(key).or_default() +=
            number(&story["figures"]["reloads"]["count"]) + number(&story["figures"]["folded"]["count"]);
        assert!(
            list(&story["steps"]).iter().any(|step| step["action"] == "blocked" && list(&step["registers"]).len() <= 6)
        );
    }
    assert!(told.len() > 5);
    for ((function, slot), reloads) in told {
        let body = code.split("\nname:").find(|document| document.split_whitespace().next() == Some(function)).unwrap();
        assert_eq!(body.matches(&format!(" from {slot})")).count() as f64, reloads, "{function} {slot}");
    }
}

#[test]
fn the_figures_are_the_same_from_printed_code() {
    for (desk, input) in Desk::random() {
        for passes in ["greedy", "sink,greedy,postra-sink,shrink-wrap,pei"] {
            desk.run(&format!("-passes={passes} {input} -o out.mir"));
            let printed = desk.json(&format!("stats {}", input.replace("in.mir", "out.mir")));
            let direct = desk.json(&format!("stats {input} -passes={passes}"));
            assert!(
                (number(&printed["total"]["cost"]) / number(&direct["total"]["cost"]) - 1.0).abs() < 1e-6,
                "{input} {passes}"
            );
        }
    }
}

#[test]
fn saves_are_foreseen_before_the_frame_is_built() {
    for (desk, input) in Desk::random() {
        let input = input.replace(TIGHT, "-frame-pointer=all");
        let saves = |passes| desk.json(&format!("stats {input} -passes={passes}"))["total"]["saves"]["count"].clone();
        assert!(number(&saves("greedy")) > 50.0);
        assert_eq!(saves("greedy"), saves("greedy,pei"), "{input}");
    }
}

#[test]
fn bars_of_different_values_never_overlap() {
    for (desk, input) in Desk::random() {
        let view = desk.json(&format!("view {input}"));
        let rounds: Vec<&Value> =
            list(&view["functions"]).iter().flat_map(|function| list(&function["rounds"])).collect();
        assert!(
            rounds
                .iter()
                .any(|round| list(&round["columns"]).iter().any(|name| name.as_str().unwrap().starts_with("%stack")))
        );
        for round in rounds {
            let mut bars: Vec<[u64; 4]> = serde_json::from_value(round["bars"].clone()).unwrap();
            bars.sort_unstable();
            // A bar that starts and ends in one instruction is drawn half a row long.
            let is_clash = |pair: &&[[u64; 4]]| {
                pair[0][0] == pair[1][0] && pair[0][3] != pair[1][3] && pair[0][2] > pair[1][1] + 1
            };
            assert_eq!(bars.windows(2).find(is_clash), None, "{input}");
        }
    }
}

#[test]
fn listening_changes_no_byte_of_the_code() {
    for (desk, input) in Desk::random() {
        let command = format!("-passes=sink,greedy,postra-sink,shrink-wrap,pei {input}");
        assert!(
            desk.run(&command)
                == desk.run(&format!("{command} -pass-remarks-output=remarks.yaml -debug-only=regalloc"))
        );
        assert!(fs::read_to_string(desk.0.path().join("remarks.yaml")).unwrap().contains("NumReloads"));
    }
}

#[test]
fn the_thread_count_changes_no_report() {
    let desk = Desk::with_sample();
    for command in ["stats", "explain -all", "view", "sweep -lcr-max-depth=1,2"] {
        assert!(
            desk.run(&format!("{command} in.mir {TIGHT} -j1")) == desk.run(&format!("{command} in.mir {TIGHT} -j4")),
            "{command}"
        );
    }
}

#[test]
fn names_from_the_input_cannot_leave_their_place() {
    let desk =
        Desk::with("name: \"../</script><b>\\e\"\nbody: |\n  bb.0:\n    %0:gpr = LUI 1\n    PseudoRET implicit %0\n");
    let page = desk.run("view in.mir -mtriple=riscv64");
    assert!(page.contains("\\u003c/script>\\u003cb>") && !page.contains("<b>") && !page.contains("://"));
    assert!(
        ["stats", "explain"]
            .iter()
            .all(|command| !desk.run(&format!("{command} in.mir -mtriple=riscv64")).contains('\u{1b}'))
    );
    desk.run("-passes=dot-cfg in.mir -mtriple=riscv64 -cfg-dot-filename-prefix=cfg");
    let names = fs::read_dir(&desk.0).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    assert_eq!(names.filter(|name| name.starts_with("cfg...___script__b_") && name.ends_with(".dot")).count(), 1);
}

#[test]
fn a_sweep_has_the_figures_of_separate_runs() {
    let desk = Desk::with_sample();
    let sweep = desk.json("sweep in.mir -stress-regalloc=1,6,12 -split-spill-mode=size,speed");
    let settings = list(&sweep["settings"]);
    assert_eq!(settings.len(), 7, "six, and the defaults");
    for setting in settings {
        let knobs = setting["knobs"]
            .as_object()
            .unwrap()
            .iter()
            .map(|(name, value)| format!(" -{name}={}", value.as_str().unwrap()));
        let command = format!("stats in.mir{}", knobs.collect::<String>());
        match setting["error"].as_str() {
            Some(error) => assert!(desk.exits(1, &command).contains(error.trim_start_matches("in.mir: "))),
            None => assert_eq!(setting["result"]["figures"], desk.json(&command)["total"]),
        }
    }
    assert_eq!(settings[number(&sweep["best"]) as usize]["knobs"]["stress-regalloc"], "0");
    assert!(number(&sweep["moved"][0]["new"]) > number(&sweep["moved"][0]["old"]));
    let csv = desk.run("sweep in.mir -stress-regalloc=0,6 --format=csv");
    assert!(csv.starts_with("stress-regalloc,total,") && csv.lines().count() == 3);
    desk.exits(2, "sweep in.mir");
}

#[test]
fn a_comparison_fails_only_past_its_limit() {
    let desk = Desk::with_sample();
    desk.run("-passes=greedy in.mir -o good.mir");
    desk.run(&format!("-passes=greedy in.mir -o bad.mir {TIGHT}"));
    desk.run("stats good.mir --format=json -o good.json");
    let percent = number(&desk.json("compare good.json bad.mir")["total"]["percent"]);
    assert!(
        desk.exits(1, &format!("compare good.json bad.mir --max-regression {}%", percent * 0.99))
            .contains("FAILED: total cost")
    );
    desk.run(&format!("compare good.mir bad.mir --max-regression {}%", percent * 1.01));
    desk.exits(1, &format!("compare good.mir bad.mir --max-function-regression {}%", percent * 1.01));
    desk.exits(1, "compare good.mir bad.mir --metric=reloads --max-regression=5");
    desk.run("compare bad.mir good.json --max-regression 0%");
    assert!(list(&desk.json("compare good.json good.mir --max-function-regression 0")["changed"]).is_empty());
    desk.run("compare good.mir in.mir -passes=greedy --max-regression 0.001%");
    assert!(desk.run("compare good.mir in.mir").contains("only one side has its prologues"));
    desk.exits(2, "compare good.mir bad.mir --max-regression lots");
    desk.write("future.json", "{\"version\": 2}");
    assert!(desk.exits(1, "compare future.json bad.mir").contains("version 2"));
}

#[test]
fn folders_pair_by_path_and_list_what_is_unpaired() {
    let function = |name: &str| format!("---\nname: {name}\nbody: |\n  bb.0:\n    RET 0\n");
    let desk = Desk::with("");
    for (path, names) in [("old/a.mir", "f g"), ("old/sub/b.mir", "f"), ("new/a.mir", "f h"), ("new/sub/b.mir", "f")] {
        desk.write(path, &names.split(' ').map(function).collect::<String>());
    }
    desk.run("stats old --format=json -o old.json");
    for old in ["old", "old.json"] {
        let comparison = desk.json(&format!("compare {old} new --max-regression 0%"));
        assert_eq!([&comparison["added"][0]["name"], &comparison["missing"][0]["name"]], ["h", "g"]);
        assert_eq!(comparison["unchanged"], 2);
    }
    desk.exits(1, "compare old new --fail-on-missing");
    assert!(desk.exits(1, "compare old new/sub --max-regression 1%").contains("no function in common"));
}

#[cfg(unix)]
#[test]
fn the_ci_script_fails_on_a_regression() {
    let desk = Desk::with_sample();
    let script = |arguments: &str| {
        let mut command = Command::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("scripts/check-regression"));
        command.args(arguments.split(' ')).current_dir(&desk.0).env("MIRTOOL", env!("CARGO_BIN_EXE_mirtool"));
        command.env_remove("GITHUB_STEP_SUMMARY").output().unwrap().status.code().unwrap()
    };
    let steps =
        ["base.json in.mir", "--update base.json in.mir", "base.json in.mir", &format!("base.json in.mir {TIGHT}")];
    assert_eq!(steps.map(script), [2, 0, 0, 1]);
}

#[test]
fn completions_and_the_man_page_have_the_knobs_and_subcommands() {
    let desk = Desk::with("");
    for command in ["completions bash", "completions zsh", "completions fish", "man"] {
        let text = desk.run(&format!("generate {command}")).replace("\\-", "-");
        assert!(["lcr-max-depth", "max-regression", "explain"].iter().all(|word| text.contains(word)), "{command}");
    }
}

#[test]
fn a_refused_function_or_file_does_not_end_the_report() {
    let function = |name: &str, code: &str| format!("---\nname: {name}\nbody: |\n  bb.0:\n    {code}\n");
    let desk = Desk::with(&(function("good", "RET 0") + &function("bad", "NO_SUCH_OPCODE")));
    let command = "stats in.mir absent.mir -mtriple=x86_64";
    desk.exits(1, command);
    let report = desk.json(&format!("{command} --keep-going"));
    assert_eq!(report["functions"][0]["name"], "good");
    assert_eq!(list(&report["skipped"]).len(), 2);
    desk.exits(1, "stats absent.mir --keep-going");
}

#[test]
fn separate_saves_are_not_spills() {
    for (desk, input) in Desk::random() {
        let spills =
            |passes| desk.json(&format!("stats {input} -passes={passes}"))["total"]["reloads"]["count"].clone();
        assert_eq!(spills("greedy"), spills("greedy,shrink-wrap,pei"));
    }
}
