//! Carries clang's code-generation flags over to llc.
//!
//! Most flags leave their mark in the IR. The rest are those from which clang fills LLVM's `TargetOptions`, and each
//! of them is in one of the tables here.

use super::jobs::Job;

/// A flag of `clang -cc1`, and llc's. Where the first ends in `=`, its value goes on the end of the second.
const RENAMED: [(&str, &str); 45] = [
    ("-O1", "-O1"),
    ("-Og", "-O1"),
    ("-O3", "-O3"),
    ("-Ofast", "-O3"),
    ("-mcmodel=", "-code-model="),
    ("-mlarge-data-threshold=", "-large-data-threshold="),
    ("-ffp-contract=fast", "-fp-contract=fast"),
    ("-fveclib=", "-vector-library="),
    ("-exception-model=sjlj", "-exception-model=sjlj"),
    ("-ffunction-sections", "-function-sections"),
    ("-fdata-sections", "-data-sections"),
    ("-fno-unique-section-names", "-unique-section-names=false"),
    ("-fseparate-named-sections", "-separate-named-sections"),
    ("-fsplit-machine-functions", "-split-machine-functions"),
    ("-fno-zero-initialized-in-bss", "-nozero-initialized-in-bss"),
    ("-fno-use-init-array", "-use-ctors"),
    ("-femulated-tls", "-emulated-tls"),
    ("-enable-tlsdesc", "-enable-tlsdesc"),
    ("-mtls-size=", "-tls-size="),
    ("-fstack-size-section", "-stack-size-section"),
    ("-fexperimental-call-graph-section", "-call-graph-section"),
    ("-faddrsig", "-addrsig"),
    ("-falign-loops=", "-align-loops="),
    ("-fno-xray-function-index", "-xray-function-index=false"),
    ("-fswift-async-fp=", "-swift-async-fp="),
    ("-fbinutils-version=", "-binutils-version="),
    ("-debugger-tuning=", "-debugger-tune="),
    ("-gstrict-dwarf", "-strict-dwarf"),
    ("-gdwarf64", "-dwarf64"),
    ("-fno-dwarf-directory-asm", "-dwarf-directory=false"),
    ("-fforce-dwarf-frame", "-force-dwarf-frame-section"),
    ("-femit-dwarf-unwind=", "-emit-dwarf-unwind="),
    ("-femit-compact-unwind-non-canonical", "-emit-compact-unwind-non-canonical"),
    ("--gsframe", "-gsframe"),
    ("-no-integrated-as", "-no-integrated-as"),
    ("-fno-verbose-asm", "-asm-verbose=false"),
    ("-fno-preserve-as-comments", "-preserve-as-comments=false"),
    ("-mrelax-all", "-mc-relax-all"),
    ("-mrelax-relocations=no", "-x86-relax-relocations=false"),
    ("-msse2avx", "-x86-sse2avx"),
    ("--crel", "-crel"),
    ("-mmapsyms=implicit", "-implicit-mapsyms"),
    ("-msave-temp-labels", "-save-temp-labels"),
    ("-massembler-fatal-warnings", "-fatal-warnings"),
    ("-mincremental-linker-compatible", "-incremental-linker-compatible"),
];

/// The same for flags whose value is the next word.
const RENAMED_WITH_VALUE: [(&str, &str); 10] = [
    ("-target-cpu", "-mcpu="),
    ("-target-abi", "-target-abi="),
    ("-mrelocation-model", "-relocation-model="),
    ("-mfloat-abi", "-float-abi="),
    ("-mthread-model", "-thread-model="),
    ("-meabi", "-meabi="),
    ("-mlimit-float-precision", "-limit-float-precision="),
    ("-split-dwarf-file", "-split-dwarf-file="),
    ("-I", "-I="),
    ("-mllvm", ""),
];

/// The starts of flags that llc lacks, or that need what MIR text does not keep; each with the driver's name for it.
const BEYOND_LLC: [(&str, &str); 10] = [
    ("-Rpass", "-Rpass"),
    ("-stack-usage-file", "-fstack-usage"),
    ("-opt-record-file", "-fsave-optimization-record"),
    ("-fbasic-block-sections=", "-fbasic-block-sections"),
    ("-fbasic-block-address-map", "-fbasic-block-address-map"),
    ("-fpartition-static-data-sections", "-fpartition-static-data-sections"),
    ("-fms-hotpatch", "-fms-hotpatch"),
    ("-fjmc", "-fjmc"),
    ("-gcodeview", "-gcodeview"),
    ("-fcuda-is-device", "device code"),
];

/// Only clang's assembler takes this, not llc's.
const COMPRESSION: &str = "--compress-debug-sections";

/// What `job` asks for that llc cannot do.
pub fn beyond_llc(job: &Job) -> Option<&'static str> {
    BEYOND_LLC.iter().find(|(start, _)| job.words.iter().any(|word| word.starts_with(start))).map(|(_, name)| *name)
}

/// The flags with which llc compiles `ir`, the IR of `job`, as `job` would. `-O0` has no greedy allocator, so it
/// becomes `-O2`, under which functions that are `optnone` stay so.
pub fn for_llc(job: &Job, ir: &str) -> Vec<String> {
    let mut flags =
        Vec::from(["-O2", "-relocation-model=pic", "-dwarf-directory", "-disable-verify"].map(String::from));
    for word in &job.words {
        for (own, theirs) in RENAMED {
            if let Some(value) = word.strip_prefix(own).filter(|value| value.is_empty() || own.ends_with('=')) {
                flags.push(format!("{theirs}{value}"));
            }
        }
    }
    // That back end goes by the IR alone, and warns of the flag.
    if job.value("-triple").and_then(crate::isa::architecture_of) == Some("x86") {
        flags.retain(|flag| !flag.starts_with("-fp-contract"));
    }
    for (own, theirs) in RENAMED_WITH_VALUE {
        flags.extend(job.values(own).map(|value| format!("{theirs}{value}")));
    }
    if job.has_debug_info() && !job.has("-O0") {
        flags.push("-emit-call-site-info".into());
    }
    flags.push(format!("-mattr={}", common_features(job, ir).join(",")));
    flags
}

/// llc needs features for what lies outside functions, such as the object's ABI marks. But it puts them on top of each
/// function's own, so it may have only those that no function turns off.
fn common_features<'a>(job: &'a Job, ir: &str) -> Vec<&'a str> {
    let lists = ir.split("\"target-features\"=\"").skip(1).filter_map(|rest| rest.split('"').next());
    let turned_off: Vec<&str> =
        lists.flat_map(|list| list.split(',')).filter_map(|word| word.strip_prefix('-')).collect();
    let mut features = Vec::new();
    for feature in job.values("-target-feature") {
        features.retain(|earlier: &&str| earlier.get(1..) != feature.get(1..));
        if feature.strip_prefix('+').is_some_and(|name| !turned_off.contains(&name)) {
            features.push(feature);
        }
    }
    features
}

pub fn needs_clangs_assembler(job: &Job) -> bool {
    job.words.iter().any(|word| word.starts_with(COMPRESSION))
}

/// The flags with which `clang -cc1as` makes the object of `job` from its assembly.
pub fn for_assembler(job: &Job) -> Vec<String> {
    let mut flags = Vec::from(["-cc1as", "-filetype", "obj"].map(String::from));
    for flag in
        ["-triple", "-target-cpu", "-target-feature", "-target-abi", "-mrelocation-model", "-split-dwarf-output", "-I"]
    {
        for value in job.values(flag) {
            flags.extend([flag.to_owned(), value.to_owned()]);
        }
    }
    let starts = [COMPRESSION, "-dwarf-version=", "-gdwarf64", "-mrelax-", "-mnoexecstack", "--crel", "-msse2avx"];
    flags.extend(job.words.iter().filter(|word| starts.iter().any(|start| word.starts_with(start))).cloned());
    flags
}

#[cfg(test)]
mod tests {
    use super::*;

    fn job(line: &str) -> Job {
        Job { words: line.split(' ').map(String::from).collect() }
    }

    #[test]
    fn flags_keep_their_values() {
        let flags = for_llc(&job("clang -cc1 -O3 -mcmodel=large -mrelocation-model static -mllvm -x=1 -faddrsigs"), "");
        assert_eq!(flags[4..], ["-O3", "-code-model=large", "-relocation-model=static", "-x=1", "-mattr="]);
    }

    #[test]
    fn no_feature_overrides_a_function() {
        let job = job("-target-feature +m -target-feature +c -target-feature -v -target-feature +d -target-feature -d");
        assert_eq!(common_features(&job, r#"attributes #0 = { "target-features"="+m,+v,-c" }"#), ["+m"]);
    }
}
